package install

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/operatorcrds"
)

// admittedPod makes kube-apiserver admit the pod that the Deployment would create.
func admittedPod(t *testing.T, c *harness.Cluster) corev1.PodSpec {
	t.Helper()
	deployment, err := c.Kube.AppsV1().Deployments(sandbox.Namespace).Get(t.Context(), "nodeconfig-apiserver", metav1.GetOptions{})
	require.NoError(t, err)
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	pod.Name = "probe"
	pod, err = c.Kube.CoreV1().Pods(sandbox.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(t, err)
	return pod.Spec
}

func TestInstallAndEveryOverlayApplyUnchanged(t *testing.T) {
	c := harness.Start(t, sandbox.Options{NoServer: true})
	operatorcrds.Install(t, c)
	overlays, err := filepath.Glob(harness.Path(t, "artifacts", "overlays", "*"))
	require.NoError(t, err)
	require.NotEmpty(t, overlays)

	for _, directory := range append([]string{harness.Path(t, "artifacts", "install")}, overlays...) {
		t.Run(filepath.Base(directory), func(t *testing.T) {
			c := c.For(t)
			assert.NotContains(t, c.Kubectl("kustomize", directory), "insecureSkipTLSVerify")
			result := c.TryKubectl("", "apply", "--server-side", "--validate=strict", "-k", directory)
			require.Zero(t, result.ExitCode, result.Stderr)
			assert.Empty(t, result.Stderr, "warnings")

			pod := admittedPod(t, c)
			assert.Equal(t, filepath.Base(directory) == "host-network", pod.HostNetwork)
			startupTaint := corev1.Taint{Key: "nodeconfig.dev/unconfigured", Effect: corev1.TaintEffectNoSchedule}
			for _, arg := range pod.Containers[0].Args {
				if key, ok := strings.CutPrefix(arg, "--startup-taint-key="); ok {
					startupTaint.Key = key
				}
				if _, path, ok := strings.Cut(arg, "-file="); ok {
					require.Len(t, pod.Containers[0].VolumeMounts, 1)
					assert.Equal(t, pod.Containers[0].VolumeMounts[0].MountPath, filepath.Dir(path))
				}
			}
			assert.True(t, toleratesForGood(pod, startupTaint), "only the server removes %s", startupTaint.Key)
		})
	}
}

func TestServerRunsWithTheOverlaysCombined(t *testing.T) {
	c := harness.Start(t, sandbox.Options{Overlays: []string{"host-network", "startup-taint", "audit"}, PodNamespaces: []string{"tenant"}})
	assert.Subset(t, admittedPod(t, c).Containers[0].Args, []string{"--secure-port=9748", "--lift-startup-taint", "--pod-namespaces=default"})
	for request, want := range map[string]bool{
		"patch nodes": true, "update nodes": false,
		"watch pods tenant": true, "create events tenant": true, "watch pods kube-system": false, "list pods": false,
	} {
		assert.Equal(t, want, permits(t, c, serverUser, request), request)
	}
}

func TestAgentsAndTheServerQueueInTheirOwnFlowSchemas(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "flow", 1)[0]
	agent, err := c.AgentConfig(t.Context(), node)
	require.NoError(t, err)
	server, err := c.ServiceAccountConfig(t.Context(), sandbox.Namespace, "nodeconfig-apiserver", "")
	require.NoError(t, err)

	for name, request := range map[string]struct {
		caller       *rest.Config
		method, path string
	}{
		"nodeconfig-agents":          {agent, http.MethodGet, "/apis/nodeconfig.dev/v1alpha1/nodeconfigs/" + node},
		"nodeconfig-heartbeats":      {agent, http.MethodPost, "/apis/nodeconfig.dev/v1alpha1/nodeconfigs/" + node + "/heartbeat?component=a"},
		"nodeconfig-watches":         {agent, http.MethodGet, "/apis/nodeconfig.dev/v1alpha1/nodeconfigs?watch=true&timeoutSeconds=1&fieldSelector=metadata.name=" + node},
		"nodeconfig-apiserver":       {server, http.MethodGet, "/api/v1/nodes/" + node},
		"nodeconfig-leader-election": {server, http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/nodeconfig-system/leases/nodeconfig-reconciler"},
	} {
		want, err := c.Kube.FlowcontrolV1().FlowSchemas().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		client, err := rest.HTTPClientFor(request.caller)
		require.NoError(t, err)
		sent, err := http.NewRequestWithContext(t.Context(), request.method, request.caller.Host+request.path, nil)
		require.NoError(t, err)
		response, err := client.Do(sent)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.EqualValues(t, want.UID, response.Header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID), name)
	}
}
