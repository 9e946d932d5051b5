package maintenance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestRolloutRebootsOneNodeAtATime(t *testing.T) {
	t.Parallel()
	s := newSite(t, "serial", 3, "")
	s.change()
	for _, node := range s.Nodes {
		s.ask(node, v1alpha1.DisruptionReboot)
	}
	for i, node := range s.Nodes {
		assert.Equal(t, s.Component(s.Get(node)).Hash, s.awaitPermit(node).Hash)
		for _, later := range s.Nodes[i+1:] {
			s.awaitState(later, "Budget", node+" (permit)")
			assert.False(t, s.node(later).Spec.Unschedulable)
		}
		s.finish(node)
		s.awaitUnmarked(node)
	}
	s.Await("a", configv1alpha1.ReasonRolledOut)
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.Empty(t, s.Kubectl("get", "componentrelease", s.Name, "-o", "jsonpath={.spec.permits}"))
	})
}

func TestNodesWhoseSlotsWereTakenBackStillShowAsWaiting(t *testing.T) {
	t.Parallel()
	s := newSite(t, "saturday", 2, closedWindow())
	s.Set("a", "config: {v: 2}")
	canary := s.AwaitSlots(1)[0]
	report := s.Reported(s.Get(canary))
	s.ask(canary, v1alpha1.DisruptionReboot)
	s.AwaitServed(`{"v":1}`)
	s.Report(canary, report)
	for _, node := range s.Nodes {
		s.awaitState(node, "Window")
	}
	assert.Contains(t, s.Kubectl("nodeconfig", "maintenance"), s.Nodes[0]+", "+s.Nodes[1]+": Window, for "+s.Name)

	s.setPolicy("")
	canary = s.AwaitSlots(1)[0]
	s.ask(canary, v1alpha1.DisruptionReboot)
	s.finish(canary)
}

func TestTwoComponentsShareOneDrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, "share", 1, "paused: true")
	second := site{scene.New(t, "sharetoo", 0), t}
	second.Nodes = s.Nodes
	second.Establish("a", "config: {v: 1}, nodeSelector: {matchLabels: {test: "+s.Name+"}}")
	node := s.Nodes[0]
	s.ask(node, v1alpha1.DisruptionDrain)
	second.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "Paused")
	s.setPolicy("")
	assert.Equal(t, s.awaitPermit(node).ID, second.awaitPermit(node).ID)

	s.finish(node)
	s.awaitState(node, "Applying", "drained for "+second.Name+";")
	assert.True(t, s.node(node).Spec.Unschedulable)
	second.finish(node)
	s.awaitUnmarked(node)
}

func TestFailureInTheSoakDrainsAgainOutsideTheWindow(t *testing.T) {
	t.Parallel()
	s := newSite(t, "soak", 1, "")
	node := s.Nodes[0]
	good := s.Reported(s.Get(node)).AppliedHash
	s.Set("a", "config: {v: 2}, rollout: {canarySeconds: 3600}")
	s.AwaitSlots(1)
	s.ask(node, v1alpha1.DisruptionReboot)
	first := s.awaitPermit(node)
	s.finish(node)
	s.awaitState(node, "Soaking")
	s.awaitUnmarked(node)

	s.setPolicy(closedWindow())
	report := s.Reported(s.Get(node))
	report.Result, report.Needs = v1alpha1.ResultFailed, &v1alpha1.Need{Hash: first.Hash, Disruption: v1alpha1.DisruptionReboot, Restore: true}
	s.Report(node, report)
	second := s.awaitPermit(node)
	assert.Equal(t, first.Hash, second.Hash)
	report.Needs, report.AppliedHash, report.ObservedPermitID = nil, good, second.ID
	s.Report(node, report)
	s.awaitUnmarked(node)
	s.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledBack)
}

func TestCordonDoesNotChangeAConfigThatReadsAnnotations(t *testing.T) {
	t.Parallel()
	s := newSite(t, "marks", 1, "")
	node := s.Nodes[0]
	s.Set("a", `config: {v: {$cel: "size(node.annotations)"}}`)
	s.AwaitServed(`{"v":0}`)
	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitPermit(node)
	s.AssertServed(`{"v":0}`)
}

func TestNeedForAHashThatIsNotServedGetsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "stale", 2, "")
	report := s.Reported(s.Get(s.Nodes[0]))
	report.Needs = &v1alpha1.Need{Hash: "other", Disruption: v1alpha1.DisruptionReboot}
	s.Report(s.Nodes[0], report)
	s.ask(s.Nodes[1], v1alpha1.DisruptionDrain)
	s.awaitPermit(s.Nodes[1])
	assert.Empty(t, s.node(s.Nodes[0]).Annotations)
}

func TestNodeThatDoesNotComeBackKeepsItsPermitUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t, "lost", 2, "rebootTimeoutSeconds: 1")
	lost, other := s.Nodes[0], s.Nodes[1]
	s.ask(lost, v1alpha1.DisruptionReboot)
	s.awaitPermit(lost)
	s.ask(other, v1alpha1.DisruptionDrain)
	s.awaitState(lost, "Applying", "not back by")
	s.awaitState(other, "Budget", lost)
	shown := s.Kubectl("nodeconfig", "maintenance")
	assert.Regexp(t, s.Name+` +2 +1 +Open +- +`+lost+` \(Permit\)`, shown)
	assert.Regexp(t, lost+`: Applying since \S+, for `+s.Name+`\s+not back by`, shown)
	assert.Regexp(t, other+`: Budget, for `+s.Name, shown)
	leader, err := s.Leader(t.Context())
	require.NoError(t, err)
	metrics := s.Kubectl("--kubeconfig", leader.Kubeconfig(), "get", "--raw", "/metrics")
	assert.Regexp(t, `nodeconfig_permits{phase="Overdue"} [1-9]`, metrics)
	assert.Regexp(t, `nodeconfig_permit_waiting_nodes{reason="Budget"} [1-9]`, metrics)
	assert.Regexp(t, `nodeconfig_maintenance_steps_total{step="NodeNotBack"} [1-9]`, metrics)
	assert.Contains(t, s.Kubectl("get", "maintenancepolicy", s.Name), configv1alpha1.ReasonNodeNotBack)
	s.awaitNodeEvents(lost, "NodeNotBack")
	s.Leave(lost)
	s.finish(other)
}

func TestEveryReplicaServesAndWatchesThePermit(t *testing.T) {
	t.Parallel()
	s := newSite(t, "replicas", 1, "paused: true")
	node := s.Nodes[0]
	s.ask(node, v1alpha1.DisruptionDrain)
	before := s.Get(node)
	s.setPolicy("")
	permit := s.awaitPermit(node)
	for i := range s.Replicas() {
		configs := s.ReplicaClient(i).NodeconfigV1alpha1().NodeConfigs()
		watcher, err := configs.Watch(t.Context(), metav1.ListOptions{
			FieldSelector: "metadata.name=" + node, ResourceVersion: before.ResourceVersion, TimeoutSeconds: new(int64(harness.Timeout.Seconds())),
		})
		require.NoError(t, err)
		var seen *v1alpha1.Permit
		for event := range watcher.ResultChan() {
			if seen = s.Component(event.Object.(*v1alpha1.NodeConfig)).Permit; seen != nil {
				break
			}
		}
		watcher.Stop()
		assert.Equal(t, &permit, seen)
		_, err = configs.UpdateStatus(t.Context(), before, metav1.UpdateOptions{})
		assert.ErrorContains(t, err, "the object has been modified")
	}
}

// It is not parallel, because it takes the leader and the ledger from every other test.
func TestPermitsSurviveTheLeaderAndTheLedger(t *testing.T) {
	s := newSite(t, "leader", 2, "")
	node, other := s.Nodes[0], s.Nodes[1]
	web := s.run(node, "web")
	s.ask(node, v1alpha1.DisruptionReboot)
	s.awaitState(node, "Draining", "to terminate")
	s.ask(other, v1alpha1.DisruptionDrain)
	id := s.node(node).Annotations[permitAnnotation]

	leader, err := s.Leader(t.Context())
	require.NoError(t, err)
	require.NoError(t, leader.Restart(t.Context()))
	require.NoError(t, s.AwaitAPI(t.Context()))
	s.remove(web)
	assert.Equal(t, id, s.awaitPermit(node).ID)

	s.Kubectl("delete", "permitledger", "cluster", "--wait=false")
	s.setPolicy("rebootTimeoutSeconds: 901")
	assert.Equal(t, id, s.Kubectl("get", "permitledger", "cluster", "-o", "jsonpath={.spec.permits[*].id}"))
	s.awaitState(other, "Budget", node+" (permit)")

	s.Kubectl("patch", "permitledger", "cluster", "--type=merge", "-p", `{"spec":{"formatVersion":99}}`)
	s.setPolicy("")
	s.awaitState(other, "MaintenanceOff", "newer nodeconfig")
	s.Kubectl("patch", "permitledger", "cluster", "--type=merge", "-p", `{"spec":{"formatVersion":1}}`)
	s.finish(node)
	s.finish(other)
	s.awaitUnmarked(node)
	s.awaitUnmarked(other)
}
