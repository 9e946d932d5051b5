package liveness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestLostAgentFailsItsSlotAndIsNoCanaryAfterwards(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Shared(t), "slots", 3)
	f.establish()
	f.Set("a", "config: {v: 2}, rollout: {canarySeconds: 3000, failurePolicy: Halt}")
	// A real agent may answer before a poll sees its slot open. The soak keeps the slot.
	var canary string
	harness.Eventually(t, func(t *assert.CollectT) {
		slots := f.Slots()
		require.Len(t, slots, 1)
		canary = slots[0]
	})
	f.agents[canary].Kill()
	f.Await("a", "Halted", func(t *assert.CollectT, config *configv1alpha1.ClusterConfig) {
		require.Len(t, config.Status.Failures, 1)
		assert.Equal(t, canary, config.Status.Failures[0].NodeName)
		assert.Equal(t, configv1alpha1.ReasonAgentLost, config.Status.Failures[0].Reason)
	})

	const next = "config: {v: 3}, rollout: {canarySeconds: 0, nodeTimeoutSeconds: 3000}"
	diff := f.TryKubectl(f.Manifest("a", next), "nodeconfig", "diff", "-f", "-")
	assert.Contains(t, diff.Stdout+diff.Stderr, fmt.Sprintf("%s has lost its agent on 1 node (%s)", f.Name, canary))
	f.Set("a", next)
	f.Await("a", "RolledOut")
	f.awaitLost(canary)

	require.NoError(t, f.agents[canary].Start())
	harness.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, "Applied", f.Get(canary).Status.Conditions[0].Reason) })
}

// As with the defaults, the soak is shorter than the wait for a lost agent.
func TestCanaryWhoseAgentDiesAfterItsSuccessDoesNotPass(t *testing.T) {
	t.Parallel()
	s := scene.In(t, harness.Shared(t), "soak", 2)
	s.Establish("a", "config: {v: 1}")
	s.Set("a", "config: {v: 2}, rollout: {canarySeconds: 7, failurePolicy: Halt}")
	canary := s.AwaitSlots(1)[0]
	config := s.Get(canary)
	served, report := s.Component(config), s.Reported(config)
	report.ObservedHash, report.AppliedHash, report.ObservedAttemptID, report.Heartbeats = served.Hash, served.Hash, served.AttemptID, true
	s.Report(canary, report)
	s.Await("a", "Halted", func(t *assert.CollectT, config *configv1alpha1.ClusterConfig) {
		require.Len(t, config.Status.Failures, 1)
		assert.Equal(t, canary, config.Status.Failures[0].NodeName)
		assert.Equal(t, configv1alpha1.ReasonAgentLost, config.Status.Failures[0].Reason)
	})
}

func TestPermittedRebootMarksNoAgentOfTheNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Shared(t), "reboot", 1)
	node, bootID := f.Nodes[0], filepath.Join(t.TempDir(), "boot-id")
	witnesses := newFleet(t, f.Cluster, "witness", 2)
	witnesses.establish()
	f.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: MaintenancePolicy, metadata: {name: %[1]s}, spec: {nodeSelector: {matchLabels: {test: %[1]s}}}}`, f.Name))
	neighbour := f.startBeside(node, "bystander")
	require.NoError(t, os.WriteFile(bootID, []byte("boot-0"), 0o600))
	agent := f.RunAgent(node, agentFile(f.Name, "disruption: Reboot"), "--boot-id-file="+bootID)
	harness.Eventually(t, func(t *assert.CollectT) { assert.Len(t, f.Get(node).Status.Components, 2) })
	revision := f.EtcdRevision()

	f.Set("a", "config: {v: 1}, rollout: {canarySeconds: 0}")
	harness.Eventually(t, func(t *assert.CollectT) { assert.FileExists(t, filepath.Join(agent.Dir, "going-down")) })
	agent.Kill()
	neighbour.Kill()
	for i, witness := range witnesses.Nodes {
		witnesses.agents[witness].Kill()
		witnesses.awaitLost(witnesses.Nodes[:i+1]...)
	}
	require.NoError(t, os.WriteFile(bootID, []byte("boot-1"), 0o600))
	require.NoError(t, agent.Start())
	f.Await("a", "RolledOut")
	_, marked := f.reportWrites(revision)
	assert.Empty(t, marked)

	// Once the permit has ended, the agent that did not come back is missed.
	f.awaitLost(node)
	assert.Nil(t, f.Reported(f.Get(node)).LostSince)
}
