package operations

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/plugin/uninstall"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

const ownLabel = "labels: {app.kubernetes.io/part-of: nodeconfig}"

// surroundings has objects of the install that the shipped manifests lack, named "extra", and others' objects, named "theirs".
const surroundings = `
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra, namespace: tenants, ` + ownLabel + `, annotations: {meta.helm.sh/release-name: umbrella, meta.helm.sh/release-namespace: tenants}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: extra, ` + ownLabel + `, annotations: {argocd.argoproj.io/tracking-id: a}}, value: 1}
---
{apiVersion: v1, kind: Secret, metadata: {name: extra, namespace: nodeconfig-secrets}}
---
{apiVersion: v1, kind: Pod, metadata: {name: extra, namespace: nodeconfig-agents}, spec: {nodeName: gone, containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: tenants, labels: {app.kubernetes.io/part-of: nodeconfig-ui}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: theirs.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {plural: theirs, kind: Their}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: theirs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-editor}
subjects: [{kind: User, name: editor}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: theirs}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list]}, {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [delete]}]`

// helmRecord returns the Secret in which Helm keeps a release.
func helmRecord(t *testing.T, release, chart string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := fmt.Fprintf(writer, `{"name":%q,"chart":{"metadata":{"name":%q}}}`, release, chart)
	require.NoError(t, errors.Join(err, writer.Close()))
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: helm.sh/release.v1, stringData: {release: %q},
metadata: {name: sh.helm.release.v1.%s.v1, namespace: tenants, labels: {owner: helm, name: %[2]s}}}`, base64.StdEncoding.EncodeToString(packed.Bytes()), release)
}

var errInterrupted = errors.New("interrupted")

// interrupter fails every request once it has let some writes through.
type interrupter struct {
	next   http.RoundTripper
	writes *int
}

func (i interrupter) RoundTrip(request *http.Request) (*http.Response, error) {
	if *i.writes == 0 {
		return nil, errInterrupted
	}
	if request.Method != http.MethodGet {
		*i.writes--
	}
	return i.next.RoundTrip(request)
}

func TestUninstall(t *testing.T) {
	t.Parallel() // It mostly waits.
	c := harness.Start(t, sandbox.Options{
		Controllers: true, ServerArgs: scene.ServerArgs, PodNamespaces: []string{"tenants"},
		Overlays: []string{"maintenance", "kubelet-credentials", "startup-taint"},
	})
	ctx := t.Context()
	s := scene.In(t, c, "app", 2)
	s.Establish("a", "config: {v: 1}")
	c.Kubectl("apply", "--server-side", "-k", harness.Path(t, "artifacts", "agent"))
	c.Apply(surroundings, helmRecord(t, "main", "nodeconfig"), helmRecord(t, "umbrella", "platform"),
		`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: MaintenancePolicy, metadata: {name: all}, spec: {maxUnavailable: 100%}}`)
	c.Kubectl("create", "clusterrolebinding", "reader", "--clusterrole=theirs", "--user=reader")
	c.Kubectl("annotate", "clusterrole", "nodeconfig-auditor", "meta.helm.sh/release-name=main", "meta.helm.sh/release-namespace=tenants")
	c.Kubectl("label", "namespace", sandbox.Namespace, "app.kubernetes.io/part-of-")
	c.Kubectl("label", "namespace/default", "namespace/tenants", "crd/theirs.example.com", "node/"+s.Nodes[0], "app.kubernetes.io/part-of=nodeconfig")
	c.Kubectl("patch", "clusterconfig", s.Full("a"), "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/theirs"}]`)
	c.Kubectl("cordon", s.Nodes[1])
	s.Join("new", nil, corev1.Taint{Key: "nodeconfig.dev/unconfigured", Effect: corev1.TaintEffectNoSchedule})

	nodes := func() []corev1.Node {
		list, err := c.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		require.NoError(t, err)
		for i := range list.Items {
			list.Items[i].ResourceVersion, list.Items[i].ManagedFields = "", nil
		}
		return list.Items
	}
	before := nodes()
	early, err := uninstall.New(c.Config())
	require.NoError(t, err)
	earlyPlan, err := early.Plan(ctx)
	require.NoError(t, err)
	require.NoError(t, early.CheckPermits(ctx, earlyPlan))
	for _, node := range s.Nodes {
		config := s.Get(node)
		report := s.Reported(config)
		report.Needs = &v1alpha1.Need{Hash: s.Component(config).Hash, Disruption: v1alpha1.DisruptionReboot}
		s.Report(node, report)
	}
	harness.Eventually(t, func(t *assert.CollectT) {
		for _, node := range s.Nodes {
			assert.NotNil(t, s.Component(s.Get(node)).Permit, node)
		}
	})
	cordoned := func() bool {
		return c.Kubectl("get", "node", s.Nodes[0], "-o", "jsonpath={.spec.unschedulable}") == "true"
	}
	require.True(t, cordoned())
	inventory := func() string {
		return c.Kubectl("get", "--all-namespaces", "-o", "go-template={{range .items}}{{.kind}} {{.metadata.namespace}}/{{.metadata.name}} {{.metadata.deletionTimestamp}}\n{{end}}",
			"namespaces,crds,apiservices,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas,prioritylevelconfigurations,priorityclasses,configmaps,secrets,deployments,daemonsets")
	}
	run := func(t *testing.T, status int, stdin string, args ...string) string {
		t.Helper()
		result := c.For(t).TryKubectl(stdin, append([]string{"nodeconfig", "uninstall"}, args...)...)
		require.Equal(t, status, result.ExitCode, result.Stdout+result.Stderr)
		return result.Stdout + result.Stderr
	}

	// On a busy machine, a run may give up before it has reached the obstacle.
	givesUp := func(t *testing.T, obstacle string) {
		t.Helper()
		harness.Eventually(t, func(collect *assert.CollectT) {
			result := c.For(t).TryKubectl("", "nodeconfig", "uninstall", "--force", "--yes", "--timeout=2s")
			assert.Equal(t, 1, result.ExitCode)
			assert.Contains(t, result.Stderr, "it is safe to run it again")
			assert.Contains(collect, result.Stderr, obstacle)
		})
	}

	t.Run("nothing is deleted without consent, rights and a safe moment", func(t *testing.T) {
		installed := inventory()
		output := run(t, 0, "yes\n", "--dry-run", "--yes")
		for _, text := range []string{
			"APIService v1alpha1.nodeconfig.dev\n", "clusterconfigs.config.nodeconfig.dev, with ClusterConfig (2)\n", "PriorityClass extra\n",
			"Namespace nodeconfig-agents, with ConfigMap (1), DaemonSet (1), Pod (1)", "RoleBinding tenants/nodeconfig-apiserver-pods\n",
			"a record of the Helm release main", "marks of maintenance on: " + strings.Join(s.Nodes, ", ") + "\n",
			"Warning: the Helm release tenants/umbrella is of another chart", "Warning: Argo CD manages", "Warning: the startup taint stays on new",
			"count again after a new install: ClusterRoleBinding theirs\n", "Warning: maintenance is in progress on " + s.Name,
			"may keep objects in them: CustomResourceDefinition theirs.example.com, Namespace default, Namespace tenants\n",
		} {
			assert.Contains(t, output, text)
		}
		assert.Contains(t, run(t, 1, "", "--yes"), "or use --force")
		require.ErrorContains(t, early.Run(ctx, earlyPlan, func(string) {}), "or use --force", "a permit that is newer than the plan counts")
		assert.Contains(t, run(t, 1, "", "--force"), "nothing was deleted")
		assert.Contains(t, run(t, 1, "no\n", "--force"), "nothing was deleted")
		assert.Contains(t, run(t, 1, "", "--force", "--yes", "--as=editor"), "cluster administrator")
		assert.Contains(t, run(t, 1, "", "--force", "--yes", "--as=reader"), "you may not delete")
		assert.Equal(t, installed, inventory())
	})

	// The replica is a process that outlives its Deployment, as one on a node that is cut off would.
	t.Run("a server that keeps its rights stops the uninstall before it can do harm", func(t *testing.T) {
		c := c.For(t)
		c.Kubectl("create", "clusterrolebinding", "wide", "--clusterrole=cluster-admin", "--group=system:serviceaccounts:"+sandbox.Namespace)
		givesUp(t, "may still be running, because it holds the Lease")
		assert.Empty(t, c.Kubectl("get", "clusterconfigs", "-o", "jsonpath={..deletionTimestamp}"))
		assert.True(t, cordoned())
		c.Kubectl("delete", "clusterrolebinding", "wide")
	})

	t.Run("each run goes on where the last was interrupted", func(t *testing.T) {
		// The first runs make one write each. The later writes are all alike.
		for runs := 0; c.Kubectl("get", "priorityclass", "extra", "--ignore-not-found") != ""; runs++ {
			require.Less(t, runs, 40, "the runs make no progress")
			writes, config := 1+runs/8*3, c.Config()
			config.Wrap(func(next http.RoundTripper) http.RoundTripper { return interrupter{next, &writes} })
			uninstaller, err := uninstall.New(config)
			require.NoError(t, err)
			plan, err := uninstaller.Plan(ctx)
			require.NoError(t, err)
			require.NoError(t, uninstaller.CheckPermits(ctx, plan))
			require.ErrorIs(t, uninstaller.Run(ctx, plan, func(string) {}), errInterrupted)
		}
		assert.Equal(t, before, nodes())
	})

	t.Run("another program's finalizer is named and respected", func(t *testing.T) {
		givesUp(t, "the ClusterConfig "+s.Full("a")+" has the finalizers [example.com/theirs] of another program")
		c.For(t).Kubectl("patch", "clusterconfig", s.Full("a"), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	})

	t.Run("only what is not nodeconfig's stays", func(t *testing.T) {
		run(t, 0, "yes\n")
		left := inventory()
		assert.NotRegexp(t, `nodeconfig|extra|\.main\.`, left)
		for _, name := range []string{"ConfigMap tenants/theirs", "ClusterRoleBinding /theirs", "Secret tenants/sh.helm.release.v1.umbrella.v1", "Namespace /default",
			"Namespace /tenants", "CustomResourceDefinition /theirs.example.com"} {
			assert.Contains(t, strings.ReplaceAll(left, "<no value>/", "/"), name+" <no value>\n")
		}
		assert.Equal(t, before, nodes())
		assert.Contains(t, run(t, 0, ""), "nodeconfig is not installed")
	})
}
