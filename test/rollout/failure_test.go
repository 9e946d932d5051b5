package rollout

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestBadChangeReachesOnlyTheCanaryAndStaysOnRecord(t *testing.T) {
	t.Parallel()
	s := established(t, "bad", 4)
	seen := s.Record()
	change(s, v2, "")
	s.Play(scene.FailOn(v2), "a", "RolledBack")
	require.Len(t, s.Order, 1)
	canary := s.Order[0]

	status := s.Await("a", "RolledBack", scene.Is("Stalled"), scene.Says(canary, scene.FailureReason, "attempt"), scene.Counts(counts{Selected: 4, Failed: 1})).Status
	require.Len(t, status.Failures, 1)
	failedAt := status.Failures[0].Time
	require.NotNil(t, failedAt)
	assert.WithinRange(t, failedAt.Time, s.Get(canary).CreationTimestamp.Time, s.Reported(s.Get(canary)).LastTransitionTime.Time)
	assert.Equal(t, []configv1alpha1.Failure{
		{NodeName: canary, Revision: status.UpdateRevision, Reason: scene.FailureReason, Message: scene.FailureMessage, Time: failedAt},
	}, status.Failures)
	event := s.AwaitEvents("a", "RolledBack")["RolledBack"]
	assert.Equal(t, corev1.EventTypeWarning, event.Type)
	assert.Contains(t, event.Message, canary)
	assert.Contains(t, event.Message, status.UpdateRevision)

	// Neither other settings nor a new node bring the failed revision back.
	checkAfterNextStep(s, "a", "RolledBack")
	s.AssertServed(v1, s.Join(s.Full("new"), nil).Name)
	seen.Assert([]string{canary}, v1, v2, v1)
	seen.Assert(s.Except(canary), v1)
}

func TestRaisingTheAttemptRetriesAFailedRevision(t *testing.T) {
	t.Parallel()
	for policy, failed := range map[string]string{"Rollback": "RolledBack", "Halt": "Halted"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			s := established(t, map[string]string{"Rollback": "retry", "Halt": "retryhalt"}[policy], 3)
			change(s, v2, "failurePolicy: "+policy)
			revision := s.Play(scene.FailOn(v2), "a", failed).Status.UpdateRevision

			s.Steer("a", "attempt: 1")
			s.AwaitSlots(1)
			s.Play(scene.FailOn(v2), "a", failed)
			assert.LessOrEqual(t, len(s.Order), 2, "each attempt costs one node")

			s.Steer("a", "attempt: 2")
			s.AwaitSlots(1)
			s.Play(scene.Healthy, "a", "RolledOut")
			assert.Equal(t, revision, s.Await("a", "RolledOut", failures(map[string]string{})).Status.StableRevision)
			s.AssertServed(v2)
		})
	}
}

func TestFailureDuringTheCanarysWaitCounts(t *testing.T) {
	t.Parallel()
	s := established(t, "latefail", 3)
	change(s, v2, "canarySeconds: 3600")
	canary := passOne(s)
	s.Await("a", "Canary", scene.Says("stay healthy"))
	s.Fail(canary)
	s.Play(scene.Healthy, "a", "RolledBack")
	s.AssertServed(v1)
	assert.Equal(t, []string{canary}, s.Order)
}

func TestRollbackKeepsTheBudgetAndDoesNotWait(t *testing.T) {
	t.Parallel()
	s := established(t, "rollback", 8)
	seen := s.Record()
	change(s, v2, "canaryNodes: 0, maxUnavailable: 2")
	s.Succeed(s.AwaitSlots(2)...)
	s.Succeed(s.AwaitSlots(2)...)
	last := s.AwaitSlots(2)
	reached := s.Having(v2)
	s.Steer("a", "canaryNodes: 1, canarySeconds: 3600, minReadySeconds: 3600")
	s.Await("a", "RollingOut")

	s.Fail(last[0])
	s.Await("a", "RollingBack", scene.Is("Stalled"), scene.Says(last[0]))
	assert.GreaterOrEqual(t, len(s.Having(v2)), len(reached)-3, "two nodes go back at once, besides the one that failed")
	s.Play(scene.Healthy, "a", "RolledBack")
	assert.Equal(t, 2, s.PeakSlots)
	seen.Assert(reached, v1, v2, v1)
	seen.Assert(s.Except(reached...), v1)
}

func TestFailureDuringARollbackOnlyFreesTheSlot(t *testing.T) {
	t.Parallel()
	s := established(t, "stuck", 4)
	change(s, v2, "")
	stuck := passOne(s)
	passOne(s)
	failed := s.AwaitSlots(1)[0]
	s.Fail(failed)

	s.Play(func(node, _ string) v1alpha1.Result {
		if node == stuck {
			return v1alpha1.ResultFailed
		}
		return v1alpha1.ResultApplied
	}, "a", "RolledBack")
	s.AssertServed(v1)
	s.Await("a", "RolledBack", scene.Says("not restored", stuck), failures(map[string]string{failed: scene.FailureReason, stuck: scene.FailureReason}))
}

func TestHaltStopsWhereItIsUntilAForwardFix(t *testing.T) {
	t.Parallel()
	s := established(t, "halt", 4)
	seen := s.Record()
	change(s, v2, "failurePolicy: Halt")
	reached := []string{passOne(s), s.AwaitSlots(1)[0]}
	s.Fail(reached[1])
	s.Await("a", "Halted", scene.Is("Stalled"), scene.Says(reached[1]))
	checkAfterNextStep(s, "a", "Halted")
	assert.ElementsMatch(t, reached, s.Having(v2))
	assert.Empty(t, s.Slots())
	s.AssertServed(v1, s.Join(s.Full("new"), nil).Name)

	change(s, v3, "")
	s.Play(scene.FailOn(v2), "a", "RolledOut")
	seen.Assert(reached, v1, v2, v3)
	seen.Assert(s.Except(reached...), v1, v3)
}

func TestFailuresAreToleratedUpToMaxFailures(t *testing.T) {
	t.Parallel()
	s := established(t, "tolerate", 5)
	change(s, v2, "maxFailures: 39%") // one node
	passOne(s)
	first := s.AwaitSlots(1)[0]
	s.Fail(first)
	s.Await("a", "RollingOut", failures(map[string]string{first: scene.FailureReason}))
	s.Leave(first) // The failure still counts.
	passOne(s)

	second := s.AwaitSlots(1)[0]
	s.Fail(second)
	s.Play(scene.Healthy, "a", "RolledBack")
	s.Await("a", "RolledBack", failures(map[string]string{first: scene.FailureReason, second: scene.FailureReason}), scene.Counts(counts{Selected: 4, Failed: 2}))
	s.AssertServed(v1)
}

func TestToleratedFailureFinishesTheRolloutButIsNotReady(t *testing.T) {
	t.Parallel()
	s := established(t, "tolerated", 3)
	change(s, v2, "maxFailures: 1")
	failed := s.AwaitSlots(1)[0]
	s.Fail(failed)
	status := s.Play(scene.Healthy, "a", "NodesFailing").Status
	assert.Equal(t, status.UpdateRevision, status.StableRevision)
	s.AssertServed(v2)

	s.Succeed(failed)
	s.Await("a", "RolledOut", scene.Counts(counts{Selected: 3, Updated: 3}))
}

func TestRevisionThatSucceedsNowhereFailsWhateverIsTolerated(t *testing.T) {
	t.Parallel()
	s := established(t, "nowhere", 2)
	change(s, v2, "maxFailures: 100%")
	s.Play(scene.FailOn(v2), "a", "RolledBack")
	s.AssertServed(v1)
}

func TestSilentNodeIsNamedWithAReasonOfItsOwn(t *testing.T) {
	t.Parallel()
	s := established(t, "silent", 3)
	change(s, v2, "")
	canary := s.AwaitSlots(1)[0]
	s.Steer("a", "nodeTimeoutSeconds: 1")
	s.Await("a", "RolledBack", scene.Says(canary), failures(map[string]string{canary: "NodeTimeout"}))
	s.AssertServed(v1)
}

func TestTurningNotReadyInASlotIsAFailure(t *testing.T) {
	t.Parallel()
	s := established(t, "notready", 3)
	change(s, v2, "canarySeconds: 3600")
	canary := passOne(s)
	s.SetReady(canary, false)
	s.Play(scene.Script(scene.Healthy).Without(canary), "a", "RolledBack")
	s.Await("a", "RolledBack", scene.Says("not restored"), failures(map[string]string{canary: "NodeNotReady"}))
	s.AssertServed(v1)
}

func TestFirstRolloutHaltsForItHasNothingToGoBackTo(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "first", 3)
	s.Register(s.Nodes...)
	change(s, v1, "failurePolicy: Rollback")
	s.Play(scene.FailOn(v1), "a", "Halted")
	require.Len(t, s.Order, 1)
	s.AssertServed(v1, s.Order...)
	s.AssertServed(scene.Unlisted, s.Except(s.Order...)...)

	change(s, v2, "")
	s.Play(scene.FailOn(v1), "a", "RolledOut")
	s.AssertServed(v2)
}

func TestDeletingABadConfigRecoversNodesWithEverySlotTaken(t *testing.T) {
	t.Parallel()
	s := established(t, "recover", 4)
	const bad = `{"bad":1,"v":1}`
	seen := s.Record()
	s.Set("b", `config: {bad: 1}, rollout: {canaryNodes: 0, maxUnavailable: 2, failurePolicy: Halt}`)
	taken := s.AwaitSlots(2)
	s.Fail(taken[0])
	s.Await("b", "Halted")

	s.Delete("b")
	s.Play(scene.FailOn(bad), "b", scene.Gone)
	seen.Assert(taken, v1, bad, v1)
	seen.Assert(s.Except(taken...), v1)
	s.Await("a", "RolledOut")
	assert.False(t, slices.ContainsFunc(s.List(t), func(config v1alpha1.NodeConfig) bool { return config.Status.Conditions[0].Status != "True" }))
}

func TestDeletingTheConfigOfAHaltedFirstRolloutCleansItsCanary(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "abandon", 3)
	s.Register(s.Nodes...)
	change(s, v1, "canarySeconds: 3600")
	canary := passOne(s)
	s.Await("a", "Canary", scene.Says("stay healthy"))
	s.SetReady(canary, false)
	s.Await("a", "Halted")
	s.SetReady(canary, true)
	s.Spread()

	s.Steer("a", "canarySeconds: 0")
	s.Delete("a")
	require.Equal(t, []string{canary}, s.AwaitSlots(1))
	s.AssertServed(scene.Absent, canary)
	s.Play(scene.Healthy, "a", scene.Gone)
	s.AssertServed(scene.Absent)
}

func TestConfigDeletedDuringARebootWaitsForTheNodesReport(t *testing.T) {
	t.Parallel()
	s := established(t, "reboot", 1)
	node := s.Nodes[0]
	s.SetReady(node, false)
	s.Spread()
	s.Delete("a")
	s.AwaitSlots(1)
	s.AssertServed(scene.Absent)
	checkAfterNextStep(s, "a", "Canary")

	s.SetReady(node, true)
	s.Play(scene.Healthy, "a", scene.Gone)
}
