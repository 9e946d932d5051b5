package chart

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"nodeconfig.dev/nodeconfig/test/harness"
)

const everyValue = `
image: {repository: "registry.example.com:5000/nodeconfig", tag: v1, pullPolicy: Always, pullSecrets: [login]}
server:
  replicas: 1
  tolerations: [{key: dedicated, operator: Exists}]
  extraArgs: &args [--v=2]
  env: &env [{name: KUBERNETES_SERVICE_PORT, value: "6443"}, {name: PATH, value: /opt/bin}]
  resources: &resources {requests: {memory: 1Gi}}
  nodeSelector: &selector {pool: system}
  affinity: &affinity {podAntiAffinity: {}}
  podLabels: &labels {team: platform}
  podAnnotations: &annotations {note: "{{ text }}"}
agent:
  enabled: true
  config: {apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration, components: [{name: web, file: {path: /etc/web}}]}
  files: {web.tmpl: "{{ .Config.value }}"}
  extraArgs: *args
  env: *env
  resources: *resources
  nodeSelector: *selector
  affinity: *affinity
  podLabels: *labels
  podAnnotations: *annotations
overlays: {pods: true, own-certificate: true}
podNamespaces: [tenant-a, tenant-b]
apiService: {caBundle: "-----BEGIN CERTIFICATE-----", annotations: {cert-manager.io/inject-ca-from: a/b}}
commonLabels: {release: prometheus}
`

func TestValuesReachTheirObjects(t *testing.T) {
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		all := h.template(everyValue)
		server, agent := as[appsv1.Deployment](t, all, deploymentID), as[appsv1.DaemonSet](t, all, daemonSetID)
		for name, pod := range map[string]corev1.PodTemplateSpec{server.Name: server.Spec.Template, agent.Name: agent.Spec.Template} {
			container := pod.Spec.Containers[0]
			assert.Equal(t, "registry.example.com:5000/nodeconfig:v1", container.Image)
			assert.Equal(t, corev1.PullAlways, container.ImagePullPolicy)
			assert.Equal(t, []corev1.LocalObjectReference{{Name: "login"}}, pod.Spec.ImagePullSecrets)
			assert.Equal(t, "--v=2", container.Args[len(container.Args)-1])
			assert.Contains(t, container.Env, corev1.EnvVar{Name: "KUBERNETES_SERVICE_PORT", Value: "6443"})
			paths := slices.DeleteFunc(slices.Clone(container.Env), func(v corev1.EnvVar) bool { return v.Name != "PATH" })
			assert.Equal(t, []corev1.EnvVar{{Name: "PATH", Value: "/opt/bin"}}, paths, "it replaces the manifest's")
			assert.Equal(t, "1Gi", container.Resources.Requests.Memory().String())
			assert.False(t, container.Resources.Requests.Cpu().IsZero(), "the manifest's request stays")
			assert.Equal(t, map[string]string{"kubernetes.io/os": "linux", "pool": "system"}, pod.Spec.NodeSelector)
			assert.Equal(t, &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}, pod.Spec.Affinity)
			assert.Equal(t, map[string]string{"app.kubernetes.io/name": name, "team": "platform"}, pod.Labels)
			assert.Equal(t, map[string]string{"note": "{{ text }}"}, pod.Annotations)
		}
		assert.Equal(t, "NODE_NAME", agent.Spec.Template.Spec.Containers[0].Env[0].Name, "the other variables stay")
		assert.EqualValues(t, 1, *server.Spec.Replicas)
		assert.Subset(t, server.Spec.Template.Spec.Tolerations,
			[]corev1.Toleration{{Key: "dedicated", Operator: "Exists"}, {Key: "nodeconfig.dev/unconfigured", Operator: "Exists"}})

		assert.Contains(t, server.Spec.Template.Spec.Containers[0].Args, "--pod-namespaces=tenant-a,tenant-b")
		assert.NotContains(t, server.Spec.Template.Spec.Containers[0].Args, "--pod-namespaces=default")
		assert.Nil(t, all["RoleBinding/default/nodeconfig-apiserver-pods"])
		for _, namespace := range []string{"tenant-a", "tenant-b"} {
			assert.Equal(t, "nodeconfig-apiserver-pods", as[rbacv1.RoleBinding](t, all, "RoleBinding/"+namespace+"/nodeconfig-apiserver-pods").RoleRef.Name)
		}

		files := as[corev1.ConfigMap](t, all, "ConfigMap/nodeconfig-agents/"+agent.Spec.Template.Spec.Volumes[0].ConfigMap.Name).Data
		assert.Contains(t, files["agent.yaml"], "path: /etc/web")
		assert.Equal(t, "{{ .Config.value }}", files["web.tmpl"])

		apiService := all["APIService//v1alpha1.nodeconfig.dev"]
		assert.Contains(t, toYAML(t, apiService), "caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t\n")
		assert.Equal(t, "a/b", apiService.GetAnnotations()["cert-manager.io/inject-ca-from"])
		for id, object := range all {
			assert.Equal(t, "prometheus", object.GetLabels()["release"], id)
		}

		digest := "sha256:" + strings.Repeat("0", 64)
		changed := as[appsv1.DaemonSet](t, h.template(strings.NewReplacer(".Config.value", ".Config.other", "tag: v1", "digest: "+digest).Replace(everyValue)), daemonSetID)
		assert.NotEqual(t, agent.Spec.Template.Spec.Volumes, changed.Spec.Template.Spec.Volumes, "a changed file restarts the agents")
		assert.Equal(t, "registry.example.com:5000/nodeconfig@"+digest, changed.Spec.Template.Spec.Containers[0].Image)
	})
}

func TestMistakesInValuesAreNamed(t *testing.T) {
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		h.run("lint", "--strict", harness.Path(t, "artifacts", "chart"))
		for values, want := range map[string]string{
			"overlays: {hostNetwork: true}":                       "'hostNetwork' not allowed",
			"commonLabels: {app.kubernetes.io/part-of: platform}": "cannot set app.kubernetes.io/part-of",
			"commonLabels: {app.kubernetes.io/name: platform}":    "cannot set app.kubernetes.io/name",
			"replicas: 3":                                           "'replicas' not allowed",
			"server: {replicas: two}":                               "/server/replicas",
			"image: {repository: 'nodeconfig:v1'}":                  "/image/repository",
			"podNamespaces: [tenant]":                               "set overlays.pods=true",
			"agent: {config: {kind: AgentConfiguration}}":           "set agent.enabled=true",
			"agent: {enabled: true, config: agent.yaml}":            "use --set-file agent.config=FILE",
			"apiService: {caBundle: '-----BEGIN CERTIFICATE-----'}": "set overlays.own-certificate=true",
		} {
			_, stderr, err := h.try(templateArgs(t, values)...)
			require.Error(t, err, values)
			assert.Contains(t, stderr, want, values)
		}
	})
}
