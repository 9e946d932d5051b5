package secrets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestRotationMeetsACanaryFirst(t *testing.T) {
	t.Parallel()
	f := established(t, "rotated", 3)
	old := f.Component(f.Get(f.Nodes[0]))
	canary := f.rotate("two\n\x00\xff")
	assert.NotEqual(t, old.Hash, f.Component(f.Get(canary)).Hash)
	f.assertValue("two\n\x00\xff", canary)
	f.assertValue("one", f.Except(canary)...)

	_, err := f.fetch(f.Except(canary)[0], f.id(canary))
	assert.True(t, apierrors.IsNotFound(err), "the new value before the node's turn: %v", err)
	_, err = f.fetch(canary, old.Secrets["registry"])
	assert.True(t, apierrors.IsNotFound(err), "the old value after the node's turn: %v", err)

	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	f.assertValue("two\n\x00\xff", f.Nodes...)
	assert.Equal(t, 1, f.PeakSlots)
	for _, pin := range f.pins(t) {
		assert.Equal(t, new(true), pin.Immutable)
	}
}

func TestFailedRotationRollsBackAndWaitsForAnotherValueOrAttempt(t *testing.T) {
	t.Parallel()
	f := established(t, "failed", 2)
	f.rotate("bad")
	failed := f.Play(f.failOn("bad"), "a", configv1alpha1.ReasonRolledBack)
	f.assertValue("one", f.Nodes...)

	// Creating the Secret again is no change of its value.
	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)
	f.store("login", "bad")
	again := f.Await("a", configv1alpha1.ReasonRolledBack)
	assert.Equal(t, failed.Status.UpdateRevision, again.Status.UpdateRevision)
	assert.Empty(t, f.Slots())

	f.Steer("a", "attempt: 1")
	f.assertValue("bad", f.AwaitSlots(1)...)
	f.Play(f.failOn("bad"), "a", configv1alpha1.ReasonRolledBack)

	f.rotate("good")
	f.Play(f.failOn("bad"), "a", configv1alpha1.ReasonRolledOut)
	f.assertValue("good", f.Nodes...)
}

func TestRollbackNeedsNoSecret(t *testing.T) {
	t.Parallel()
	f := established(t, "orphaned", 2)
	canary := f.rotate("bad")
	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)
	f.assertValue("bad", canary)

	f.Fail(canary)
	harness.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, f.id(f.Except(canary)[0]), f.id(canary)) })
	f.assertValue("one", f.Nodes...)
}

func TestConfigsThatShareASecretRotateTogether(t *testing.T) {
	t.Parallel()
	f := established(t, "shared", 2)
	f.Set("b", f.uses("login"))
	f.Play(scene.Healthy, "b", configv1alpha1.ReasonRolledOut)
	seen := f.Record()

	f.rotate("two")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	f.Await("b", configv1alpha1.ReasonRolledOut)
	f.assertValue("two", f.Nodes...)
	assert.Len(t, f.pins(t), 2)
	seen.Assert(f.Nodes, `{"v":1}`)
}

func TestLostPinIsReplacedByARollout(t *testing.T) {
	t.Parallel()
	f := established(t, "lost", 2)
	f.deleteSecret(f.pins(t)[0].Name)
	other := f.Except(f.AwaitSlots(1)...)[0]
	_, err := f.fetch(other, f.id(other))
	assert.True(t, apierrors.IsNotFound(err), "want 404, got %v", err)
	assert.ErrorContains(t, err, "the pin is lost")

	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	f.assertValue("one", f.Nodes...)
}

// It stops the servers, and so must not run in parallel.
func TestNewLeaderWritesNothingAndNoticesWhatChangedMeanwhile(t *testing.T) {
	steady, moving, changed := established(t, "steady", 1), established(t, "moving", 2), established(t, "changed", 1)
	canary := moving.rotate("two")
	moving.Await("a", configv1alpha1.ReasonCanary)
	steady.AwaitEvents("a", configv1alpha1.ReasonRolledOut)
	pins, given := steady.pins(t), moving.Component(moving.Get(canary))
	since := steady.EtcdRevision()

	steady.RestartServers(func() { changed.store("login", "two") })
	changed.assertValue("two", changed.AwaitSlots(1)...)
	steady.AwaitReconciler()
	assert.Empty(t, steady.Writes(since))
	assert.Equal(t, pins, steady.pins(t))
	assert.Equal(t, given, moving.Component(moving.Get(canary)))
}
