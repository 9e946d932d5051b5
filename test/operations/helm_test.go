package operations

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/toolcache"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/helm"
)

func TestUninstallRemovesAHelmReleaseWhoseServerIsDown(t *testing.T) {
	t.Parallel()
	program, err := helm.Fetch(t.Context(), helm.Versions[len(helm.Versions)-1])
	if errors.Is(err, toolcache.ErrNoConda) {
		harness.Missing(t, "%v", err)
	}
	require.NoError(t, err)
	c := harness.Start(t, sandbox.Options{NoServer: true, Controllers: true})
	run := func(args ...string) string {
		dir := t.TempDir()
		command := exec.CommandContext(t.Context(), program, append(args, "--namespace=kube-system", "--kubeconfig="+c.Kubeconfig())...)
		command.Env = append(append(os.Environ(), helm.Environment(dir)...), "KUBECACHEDIR="+dir)
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	c.Kubectl("delete", "service", "nodeconfig", "--namespace="+sandbox.Namespace) // It is the sandbox's own.
	run("install", "main", harness.Path(t, "artifacts", "chart"), "--take-ownership", "--force-conflicts", "--set=agent.enabled=true,overlays.teams=true,overlays.audit=true")
	c.Apply(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: a, finalizers: [nodeconfig.dev/withdraw]}, spec: {component: a, config: {}}}`)
	require.Contains(t, run("list", "--short"), "main")

	assert.Contains(t, c.Kubectl("nodeconfig", "uninstall", "--yes"), "a record of the Helm release main")
	assert.NotContains(t, run("list", "--short"), "main")
	assert.NotContains(t, c.Kubectl("get", "--all-namespaces", "--output=name",
		"namespaces,crds,apiservices,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas,validatingadmissionpolicies,validatingadmissionpolicybindings"), "nodeconfig")
}
