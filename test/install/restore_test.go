package install

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// These tests follow the steps of docs/operations.md. Stopping the replica
// stands in for scaling the Deployment.

func removeFinalizers(c *harness.Cluster) {
	names := strings.Fields(c.Kubectl("get", "clusterconfigs,componentpolicies", "-o", "name"))
	c.Kubectl(append([]string{"patch", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`}, names...)...)
}

func applyPolicy(c *harness.Cluster, component, spec string) {
	c.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ComponentPolicy, metadata: {name: %s}, spec: {%s}}`, component, spec))
	c.Kubectl("wait", "--for=condition=Ready", "componentpolicy/"+component, "--timeout=90s")
}

func TestRestoreBringsBackConfigsPoliciesAndReports(t *testing.T) {
	c := harness.Start(t, sandbox.Options{})
	node := addNodes(c, "restored", 1)[0]
	c.Apply(clusterConfig("restored", "restored", "{mtu: 9000}"))
	hash := awaitPresent(t, c, node, "restored").Hash
	_, err := report(t.Context(), c.AgentClient(node), node, fmt.Sprintf("{name: restored, result: Applied, observedHash: %q, appliedHash: %[1]q}", hash))
	require.NoError(t, err)
	c.Kubectl("wait", "--for=condition=Ready", "clusterconfig/restored", "--timeout=90s")
	applyPolicy(c, "restored", "stages: [{name: prod, approval: true}]")
	c.Apply(clusterConfig("restored", "restored", "{mtu: 1500}"))
	awaitReason := func(reason string) {
		c.Kubectl("wait", `--for=jsonpath={.status.conditions[?(@.type=="Ready")].reason}=`+reason, "clusterconfig/restored", "--timeout=90s")
	}
	content := func() string {
		return c.Kubectl("get", "nodeconfig", node, "-o", "jsonpath={.spec}{.status.components}")
	}
	awaitReason("WaitingForApproval")
	before := content()
	rolloutID := c.Kubectl("get", "clusterconfig", "restored", "-o", "jsonpath={.status.rolloutID}")
	backup := c.Kubectl("get", "clusterconfigs,componentpolicies,maintenancepolicies,rolloutapprovals,configrevisions,componentreleases,nodereports,historyrecords", "-o", "yaml")

	require.NoError(t, c.Replica(0).Stop(t.Context()))
	crds := harness.Path(t, "artifacts", "crds")
	removeFinalizers(c)
	c.Kubectl("delete", "-k", crds)
	c.Kubectl("apply", "--server-side", "-k", crds)
	c.Kubectl("wait", "--for=condition=Established", "crd", "--all")
	c.KubectlStdin(backup, "create", "-f", "-")
	require.NoError(t, c.Replica(0).Start(t.Context()))

	assert.Equal(t, before, content())
	awaitReason("WaitingForApproval")
	assert.Equal(t, before, content())

	c.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: RolloutApproval, metadata: {name: restored}, spec: {rolloutID: %q, stage: prod}}`, rolloutID))
	awaitReason("Canary")
}

func TestUninstallLeavesNodesAsTheyAre(t *testing.T) {
	c := harness.Start(t, sandbox.Options{Controllers: true, ServerArgs: []string{"--leader-elect-lease-duration=5s"}})
	node := addNodes(c, "kept", 1)[0]
	agent := c.RunAgent(node, `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components: [{name: kept, file: {path: kept.json}}]`)
	applyPolicy(c, "kept", "")
	c.Apply(clusterConfig("kept", "kept", "{mtu: 9000}"))
	c.Kubectl("wait", "--for=condition=Ready", "clusterconfig/kept", "--timeout=90s")
	applied := func(t require.TestingT) {
		content, err := os.ReadFile(filepath.Join(agent.Dir, "kept.json"))
		require.NoError(t, err)
		assert.JSONEq(t, `{"mtu": 9000}`, string(content))
	}
	harness.Eventually(t, func(t *assert.CollectT) { applied(t) })

	c.Kubectl("nodeconfig", "uninstall", "--yes")

	assert.NotContains(t, c.Kubectl("get", "namespaces,crds,apiservices,clusterroles,clusterrolebindings,flowschemas", "-o", "name"), "nodeconfig")
	require.True(t, agent.Running(), "the agent has seen all of it")
	applied(t)
}
