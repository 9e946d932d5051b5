package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

const quickLoss = "--agent-lost-after=9s"

// awaitReport waits until the node's report on the component passes the test.
func awaitReport(t *testing.T, s *scene.Scene, node, component string, test func(v1alpha1.ComponentStatus) bool) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		config, err := nodeConfigs(s, currentReplica).Get(t.Context(), node, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, slices.ContainsFunc(config.Status.Components, func(report v1alpha1.ComponentStatus) bool {
			return report.Name == component && test(report)
		}), "%+v", config.Status.Components)
	})
}

func promises(report v1alpha1.ComponentStatus) bool {
	return report.Heartbeats && report.LostSince == nil
}
func isOlder(report v1alpha1.ComponentStatus) bool {
	return !report.Heartbeats && report.LostSince == nil
}
func isLost(report v1alpha1.ComponentStatus) bool { return report.LostSince != nil }

// everMarked returns the nodes that have had a lost agent after the revision.
func everMarked(t *testing.T, s *scene.Scene, since int64) []string {
	t.Helper()
	writes, err := s.EtcdWritesSince(t.Context(), since)
	require.NoError(t, err)
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(node string) bool {
		return !slices.ContainsFunc(writes, func(write sandbox.EtcdWrite) bool {
			return strings.Contains(write.Value, `"lostSince"`) && strings.Contains(write.Value, `"nodeName":"`+node+`"`)
		})
	})
}

func TestReleasedAgentIsNeverMarkedLost(t *testing.T) {
	t.Parallel()
	oldAgent, newAgent := released.Program(t, "nodeconfig-agent"), harness.Program(t, "nodeconfig-agent")
	c := start(t, harness.Program(t, server), 2, quickLoss)
	s := scene.In(t, c.Cluster, "lost", 5)
	stopped, downgraded, unconfigured, mixed, replacedLate := s.Nodes[0], s.Nodes[1], s.Nodes[2], s.Nodes[3], s.Nodes[4]
	run := func(program, node string, args ...string) *sandbox.Agent {
		c.link(t, program)
		agent, err := c.StartAgent(t.Context(), node, fmt.Appendf(nil, agentFile, s.Name), args...)
		require.NoError(t, err)
		requireRuns(t, agent.Process, program)
		return agent
	}
	// runNeighbour starts a released agent for another component.
	runNeighbour := func(node, component string) {
		file := filepath.Join(t.TempDir(), "agent.yaml")
		require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, agentFile, component), 0o600))
		run(oldAgent, node, "--config="+file, "--state-dir="+t.TempDir())
		awaitReport(t, s, node, component, isOlder)
	}
	agents := map[string]*sandbox.Agent{stopped: run(oldAgent, stopped)}
	awaitReport(t, s, stopped, s.Name, isOlder)
	for _, node := range s.Except(stopped) {
		agents[node] = run(newAgent, node)
		awaitReport(t, s, node, s.Name, promises)
	}
	runNeighbour(mixed, "first")
	runNeighbour(downgraded, "first")
	awaitReport(t, s, mixed, s.Name, promises)
	awaitReport(t, s, downgraded, s.Name, promises)
	s.Set("a", fmt.Sprintf("nodeNames: [%s], config: {workers: 1}, rollout: {canaryNodes: 0, maxUnavailable: 100%%}", strings.Join(s.Except(unconfigured), ", ")))
	s.Await("a", "RolledOut")
	revision, applied := c.EtcdRevision(), s.Reported(s.Get(downgraded))

	for _, node := range []string{downgraded, unconfigured} {
		agents[node].Kill()
		run(oldAgent, node)
		awaitReport(t, s, node, s.Name, isOlder)
	}
	assert.Equal(t, applied.AppliedHash, s.Reported(s.Get(downgraded)).AppliedHash)
	for _, node := range []string{stopped, mixed, replacedLate} {
		agents[node].Kill()
	}
	awaitReport(t, s, mixed, s.Name, isLost)
	awaitReport(t, s, replacedLate, s.Name, isLost)

	runNeighbour(mixed, "second")
	run(oldAgent, replacedLate)
	awaitReport(t, s, replacedLate, s.Name, isOlder)
	assert.True(t, isLost(s.Reported(s.Get(mixed))), "a released agent does not stand in for its dead neighbour")
	assert.Equal(t, []string{mixed, replacedLate}, everMarked(t, s, revision))

	// An upgraded agent promises heartbeats without a new result.
	run(newAgent, stopped)
	awaitReport(t, s, stopped, s.Name, promises)
}

func TestReleasedReplicaGetsNoHealthyAgentMarkedLost(t *testing.T) {
	t.Parallel()
	newServer := harness.Program(t, server)
	// The released server does not know the flag.
	wrapper := filepath.Join(t.TempDir(), server)
	require.NoError(t, os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\nexec %q \"$@\" %s\n", newServer, quickLoss), 0o700))
	c := start(t, wrapper, 2)
	c.link(t, harness.Program(t, "nodeconfig-agent"))
	s := scene.In(t, c.Cluster, "beside", 3)
	healthy, pinned, silent := s.Nodes[0], s.Nodes[1], s.Nodes[2]
	require.NoError(t, c.Replica(releasedReplica).Stop(t.Context()))
	_, err := c.Leader(t.Context())
	require.NoError(t, err)
	c.restart(t, releasedReplica, released.Program(t, server))

	// The current replica leads. This agent reports to it, and might send its heartbeats to the other.
	revision := c.EtcdRevision()
	_, err = scene.Send(t.Context(), s.ReplicaClient(currentReplica), silent, s.Get(silent).UID, v1alpha1.ComponentStatus{Name: s.Name, Heartbeats: true})
	require.NoError(t, err)
	_, err = c.StartAgent(t.Context(), healthy, fmt.Appendf(nil, agentFile, s.Name))
	require.NoError(t, err)
	agent, err := c.StartAgent(t.Context(), pinned, fmt.Appendf(nil, agentFile, s.Name), "--kubeconfig="+c.Replica(releasedReplica).Kubeconfig())
	require.NoError(t, err)
	awaitReport(t, s, pinned, s.Name, isOlder)
	agent.Kill()

	// The leader asks in each step, and is refused once in each. Sixty steps are twice the delay.
	harness.Eventually(t, func(t *assert.CollectT) { assert.GreaterOrEqual(t, refusedQuestions(t, c), 60) })
	assert.Empty(t, everMarked(t, s, revision))

	require.NoError(t, c.Replica(releasedReplica).Stop(t.Context()))
	awaitReport(t, s, healthy, s.Name, promises)
	awaitReport(t, s, silent, s.Name, isLost)
	assert.Equal(t, []string{silent}, everMarked(t, s, revision))
}

// refusedQuestions reads from the leader's metrics how often a released replica has answered it.
func refusedQuestions(t require.TestingT, c *cluster) (count int) {
	metrics := c.Kubectl("--kubeconfig="+c.Replica(currentReplica).Kubeconfig(), "get", "--raw=/metrics")
	_, sample, found := strings.Cut(metrics, `nodeconfig_heartbeat_questions_total{result="older_replica"} `)
	require.True(t, found)
	_, err := fmt.Sscan(sample, &count)
	require.NoError(t, err)
	return count
}
