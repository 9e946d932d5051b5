package sandbox

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/artifacts"
)

// Names from the manifests.
const (
	// Namespace holds the server's objects.
	Namespace = "nodeconfig-system"
	// ServiceHost is the name that the serving certificate must carry.
	ServiceHost = "nodeconfig." + Namespace + ".svc"
	// APIServiceName names the APIService.
	APIServiceName = "v1alpha1.nodeconfig.dev"

	serverName = "nodeconfig-apiserver"
)

// kustomization is the shipped install with one change: the Service leads to
// the balancer on this machine instead of to pods.
const kustomization = `resources: [../artifacts/install]
components: %s
patches:
- target: {kind: Service, name: nodeconfig}
  patch: |
    - {op: replace, path: /spec, value: {type: ExternalName, externalName: localhost}}
- target: {kind: APIService}
  patch: |
    %s
`

const withoutAPIService = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: ` + APIServiceName + `}, $patch: delete}`

func (s *Sandbox) install(ctx context.Context) error {
	s.progress("Applying the manifests")
	if err := os.CopyFS(s.Path("artifacts"), artifacts.Files); err != nil {
		return err
	}
	overlays := slices.Clone(s.options.Overlays)
	if len(s.options.PodNamespaces) > 0 && !slices.Contains(overlays, "pods") {
		overlays = append(overlays, "pods")
	}
	components := []string{}
	for _, name := range overlays {
		if !exists(s.Path("artifacts", "components", name, "kustomization.yaml")) {
			return fmt.Errorf("there is no overlay %q; choose a directory of %s", name, s.Path("artifacts", "components"))
		}
		components = append(components, "../artifacts/components/"+name)
	}
	componentList, err := json.Marshal(components)
	if err != nil {
		return err
	}

	apiServicePatch := withoutAPIService
	if !s.options.NoServer {
		if s.balancer, err = s.newBalancer(); err != nil {
			return err
		}
		apiServicePatch = fmt.Sprintf("- {op: replace, path: /spec/service/port, value: %d}", s.balancer.port)
		if bundle := s.options.CABundle; bundle != nil {
			apiServicePatch += fmt.Sprintf("\n    - {op: add, path: /spec/caBundle, value: %q}", base64.StdEncoding.EncodeToString(bundle))
		}
	}
	if err := writeFile(s.Path("state", "kustomization.yaml"), fmt.Appendf(nil, kustomization, componentList, apiServicePatch)); err != nil {
		return err
	}
	if output, err := s.KubectlCommand(ctx, "apply", "--server-side", "-k", s.Path("state")).CombinedOutput(); err != nil {
		return fmt.Errorf("apply the manifests: %w\n%s", err, output)
	}
	if err := s.bindPodNamespaces(ctx); err != nil {
		return err
	}
	return await(ctx, "the CRDs", func(context.Context) error {
		return s.discovered("clusterconfigs", "componentpolicies", "maintenancepolicies", "rolloutapprovals",
			"configrevisions", "componentreleases", "nodereports", "permitledgers", "historyrecords")
	}, s.kubeAPIServer)
}

// bindPodNamespaces does what the pods overlay asks of its users: it copies the
// RoleBinding into each namespace.
func (s *Sandbox) bindPodNamespaces(ctx context.Context) error {
	for _, name := range s.options.PodNamespaces {
		shipped, err := s.Kube.RbacV1().RoleBindings(metav1.NamespaceDefault).Get(ctx, serverName+"-pods", metav1.GetOptions{})
		if err != nil {
			return err
		}
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if _, err := s.Kube.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		binding := &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Name: shipped.Name}, RoleRef: shipped.RoleRef, Subjects: shipped.Subjects}
		if _, err := s.Kube.RbacV1().RoleBindings(name).Create(ctx, binding, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}

// discovered returns an error unless kubectl would find each of the given nodeconfig resources.
func (s *Sandbox) discovered(resources ...string) error {
	// An unavailable group makes the answer partial, which matters only if it is one of ours.
	_, lists, err := s.Kube.Discovery().ServerGroupsAndResources()
	for _, list := range lists {
		if strings.Contains(list.GroupVersion, "nodeconfig.dev/") {
			resources = slices.DeleteFunc(resources, func(name string) bool {
				return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
			})
		}
	}
	switch {
	case len(resources) == 0:
		return nil
	case err != nil:
		return err
	default:
		return fmt.Errorf("discovery lacks %s", strings.Join(resources, ", "))
	}
}

// KubectlCommand returns a kubectl command for the admin, with nodeconfig's
// programs first on its PATH so that it finds the plugin.
func (s *Sandbox) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.binaries.Kubectl, args...)
	command.Env = append(os.Environ(),
		"KUBECONFIG="+s.Kubeconfig(),
		"KUBECACHEDIR="+s.Path("state", "kubectl-cache"),
		"KUBERC=off",
		"PATH="+strings.Join([]string{s.options.BinDir, s.Path("bin"), os.Getenv("PATH")}, string(os.PathListSeparator)),
	)
	return command
}
