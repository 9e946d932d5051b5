package agent

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// The examples select every node, so their tests do not run beside others.

func TestQuickstartTakesTheGoodChangeAndRollsBackTheBadOne(t *testing.T) {
	example := harness.Path(t, "artifacts", "examples", "quickstart")
	f := newFleet(t, "quickstart", 3)
	f.runAgents(read(t, filepath.Join(example, "agent.yaml")))
	requireFiles := func(workers string) {
		for i, logLevel := range []string{"debug", "info", "info"} {
			want := "limits:\n  connections: 1000\n  timeoutSeconds: 30\nlogLevel: " + logLevel + "\nworkers: " + workers + "\n"
			require.Equal(t, want, read(t, f.path(f.nodes[i], "web.yaml")))
		}
	}

	f.Kubectl("apply", "-f", filepath.Join(example, "configs.yaml"))
	for _, name := range []string{"web-defaults", "web-workers", "web-zone-a"} {
		awaitReason(t, f.Cluster, name, configv1alpha1.ReasonRolledOut)
	}
	requireFiles("8")

	f.Kubectl("apply", "-f", filepath.Join(example, "good-change.yaml"))
	awaitReason(t, f.Cluster, "web-workers", configv1alpha1.ReasonRolledOut)
	requireFiles("16")

	f.Kubectl("apply", "-f", filepath.Join(example, "bad-change.yaml"))
	status := awaitReason(t, f.Cluster, "web-workers", configv1alpha1.ReasonRolledBack)
	require.Len(t, status.Failures, 1)
	assert.Contains(t, status.Failures[0].Message, "no worker is running")
	requireFiles("16")

	f.Kubectl("apply", "-f", filepath.Join(example, "good-change.yaml"))
	awaitReason(t, f.Cluster, "web-workers", configv1alpha1.ReasonRolledOut)
	f.Kubectl("delete", "-f", filepath.Join(example, "configs.yaml"))
	for _, node := range f.nodes {
		assert.NoFileExists(t, f.path(node, "web.yaml"))
	}
}

func TestGoExampleAppliesRefusesAndRemoves(t *testing.T) {
	example := harness.Path(t, "artifacts", "examples", "go-agent")
	f := newFleet(t, "motd", 1)
	node := f.nodes[0]
	program, kubeconfig, motd := filepath.Join(f.dir, "go-agent"), filepath.Join(f.dir, "kubeconfig"), filepath.Join(f.dir, "motd")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", program, example).CombinedOutput()
	require.NoError(t, err, string(output))
	identity, err := f.AgentConfig(t.Context(), node)
	require.NoError(t, err)
	require.NoError(t, sandbox.WriteKubeconfig(kubeconfig, identity))

	agent := exec.CommandContext(t.Context(), program, "--kubeconfig", kubeconfig, "--node-name", node, "--file", motd)
	agent.Stderr = t.Output()
	require.NoError(t, agent.Start())
	t.Cleanup(func() { _ = agent.Wait() })
	f.awaitRegistered(node)

	f.Kubectl("apply", "-f", filepath.Join(example, "config.yaml"))
	f.awaitReason(configv1alpha1.ReasonRolledOut)
	assert.Equal(t, "Managed by nodeconfig\n", read(t, motd))

	f.Kubectl("patch", "clusterconfig", "motd", "--type=merge", "-p", `{"spec":{"config":{"message":7}}}`)
	f.awaitReason(configv1alpha1.ReasonRolledBack)
	assert.Equal(t, "Managed by nodeconfig\n", read(t, motd))

	f.Kubectl("delete", "clusterconfig", "motd")
	assert.NoFileExists(t, motd)
}

func TestExampleDaemonSetIsAcceptedAndItsArgumentsAreValid(t *testing.T) {
	c, example := harness.Shared(t), harness.Path(t, "artifacts", "agent")
	t.Cleanup(func() { c.Kubectl("delete", "-k", example, "--timeout="+harness.Timeout.String()) })
	result := c.TryKubectl("", "apply", "--validate=strict", "-k", example)
	require.Zero(t, result.ExitCode, result.Stderr)
	assert.Empty(t, result.Stderr, "Pod Security has nothing to warn of")

	get := func(path string) string {
		return c.Kubectl("get", "daemonset/nodeconfig-agent", "-n", "nodeconfig-agents", "-o", "jsonpath={.spec.template.spec."+path+"}")
	}
	c.Kubectl("get", "-n", "nodeconfig-agents", "serviceaccount/"+get("serviceAccountName"), "configmap/"+get("volumes[0].configMap.name"))
	for _, probe := range []string{"livenessProbe", "readinessProbe"} {
		timeout, err := strconv.Atoi(get("containers[0]." + probe + ".timeoutSeconds"))
		require.NoError(t, err)
		assert.GreaterOrEqual(t, timeout, 10, "%s must pass on a starved node", probe)
	}
	args := append(strings.Fields(get("containers[0].args[*]")), "--check", "--config="+filepath.Join(example, "agent.yaml"))
	output, err := exec.CommandContext(t.Context(), harness.Program(t, "nodeconfig-agent"), args...).CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestManualsAgentFileIsValid(t *testing.T) {
	t.Parallel()
	block := regexp.MustCompile("(?s)```yaml\n(apiVersion: agent.*?)```").FindStringSubmatch(read(t, harness.Path(t, "docs", "agent.md")))
	require.NotNil(t, block)
	path := filepath.Join(t.TempDir(), "agent.yaml")
	write(t, path, block[1])
	output, err := exec.CommandContext(t.Context(), harness.Program(t, "nodeconfig-agent"), "--check", "--config="+path).CombinedOutput()
	require.NoError(t, err, string(output))
}
