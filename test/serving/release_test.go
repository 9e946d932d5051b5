package serving

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestEditThatSelectsNoNodeIsHeld(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "typo", 2)
	stable := release(s, "a", `config: {v: 1}`).Status.StableRevision
	seen := s.Record()

	s.Set("a", `nodeSelector: {matchLabels: {role: wroker}}, config: {v: 2}`)
	held := s.Await("a", "NoNodesSelected", scene.Is("Stalled"))
	assert.Equal(t, stable, held.Status.StableRevision)
	assert.NotEqual(t, stable, held.Status.UpdateRevision)

	release(s, "a", `nodeSelector: {matchLabels: {role: worker}}, config: {v: 2}`)
	seen.Assert(s.Nodes, `{"v":1}`, `{"v":2}`)
}

func TestRolloutSettingsMakeNoRevision(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "settings", 1)
	before := release(s, "a", `config: {v: 1}`)
	s.Steer("a", "maxUnavailable: 3, attempt: 4")
	after := s.Await("a", "NoAgents")
	assert.Greater(t, after.Generation, before.Generation)
	assert.Equal(t, before.Status.UpdateRevision, after.Status.UpdateRevision)
	assert.Equal(t, []string{after.Status.StableRevision}, s.Revisions(t, "a"))
}

func TestSharedValueChangesOnceBothConfigsAgree(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "shared", 2)
	release(s, "a", `config: {asn: 1, a: 1}`)
	release(s, "b", `config: {asn: 1, b: 1}`)
	seen := s.Record()

	s.Set("a", `config: {asn: 2, a: 2}`)
	s.Await("a", "Conflict")
	release(s, "b", `config: {asn: 2, b: 2}`)
	s.Await("a", "NoAgents")
	seen.Assert(s.Nodes, `{"a":1,"asn":1,"b":1}`, `{"a":2,"asn":2,"b":2}`)
}

func TestKeyIsNotTakenAwayWhileItsNewHomeIsHeld(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "move", 2)
	release(s, "old", `config: {route: 1, mtu: 1500}`)
	seen := s.Record()

	s.Set("new", `config: {route: 1, mtu: 9000}`)
	s.Await("new", "Conflict")
	s.Set("old", `config: {mtu: 1500}`)
	s.Await("old", "WouldLosePath", scene.Says("/route"))

	release(s, "new", `config: {route: 1}`)
	s.Await("old", "NoAgents")
	seen.Assert(s.Nodes, `{"mtu":1500,"route":1}`)
}

func TestDeletionThatWouldUncoverAConflictIsHeld(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "uncover", 1)
	release(s, "top", `priority: 1, config: {mtu: 3}`)
	release(s, "a", `config: {mtu: 1}`)
	release(s, "b", `config: {mtu: 2}`)
	seen := s.Record()

	s.Delete("top")
	s.Await("top", "Conflict", scene.Says(s.Full("a"), s.Full("b"), "/mtu"))
	s.Delete("b")
	s.Await("top", scene.Gone)
	s.Await("b", scene.Gone)
	seen.Assert(s.Nodes, `{"mtu":3}`, `{"mtu":1}`)
}

func TestDeletionWithdrawsAlikeUnderEveryPropagationPolicy(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{"Background", "Foreground", "Orphan"} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			s := scene.New(t, strings.ToLower(string(policy)), 1)
			config := s.Establish("a", `config: {v: 1}`)
			configs := s.Client.ConfigV1alpha1().ClusterConfigs()
			require.NoError(t, configs.Delete(t.Context(), config.Name, metav1.DeleteOptions{PropagationPolicy: &policy}))

			s.AwaitSlots(1)
			s.AssertServed(scene.Absent)
			assert.Contains(t, s.Await("a", "Canary").Finalizers, configv1alpha1.Finalizer)
			s.Succeed(s.Nodes...)
			// No garbage collector runs here, so its finalizers are never removed.
			ctx := t.Context()
			harness.Eventually(t, func(t *assert.CollectT) {
				list, err := configs.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + config.Name})
				require.NoError(t, err)
				for _, left := range list.Items {
					assert.NotContains(t, left.Finalizers, configv1alpha1.Finalizer)
				}
				revision, err := s.Client.StateV1alpha1().ConfigRevisions().Get(ctx, config.Status.StableRevision, metav1.GetOptions{})
				require.NoError(t, err)
				assert.Contains(t, revision.Labels, statev1alpha1.HistoryOnlyLabel, "only the node's history keeps it")
			})
			s.AssertServed(scene.Absent)
		})
	}
}

// Edits made while no server runs all arrive at once, however slow the machine is.
func TestOneCommitGoesOutWholeLessItsInvalidPart(t *testing.T) {
	s := scene.New(t, "commit", 2)
	release(s, "a", `config: {a: 1, moved: 1}`)
	release(s, "b", `config: {b: 1}`)
	release(s, "before", `config: {renamed: 1}`)
	s.Succeed(s.Nodes...)

	s.RestartServers(func() {
		s.Set("a", `config: {a: 2}`)
		s.Set("b", `config: {b: 2, moved: 1}`)
		s.Delete("before")
		s.Set("after", `config: {renamed: 1}`)
		s.Set("wrong", `config: {wrong: {$cel: "node.labels['none']"}}`)
		fresh, err := s.Client.ConfigV1alpha1().ClusterConfigs().Get(t.Context(), s.Full("after"), metav1.GetOptions{})
		require.NoError(t, err)
		assert.EqualValues(t, -1, fresh.Status.ObservedGeneration, "GitOps tools must wait for a new config")
	})

	const before, after = `{"a":1,"b":1,"moved":1,"renamed":1}`, `{"a":2,"b":2,"moved":1,"renamed":1}`
	canary := s.AwaitSlots(1)
	s.AssertServed(after, canary...)
	s.AssertServed(before, s.Except(canary...)...)
	s.Await("a", "Canary", scene.Says(s.Full("b"), s.Full("before"), s.Full("after")))
	seen := s.Record()
	s.Play(scene.Healthy, "before", scene.Gone)
	seen.Assert(s.Except(canary...), before, after)
	s.Await("wrong", "Invalid")
}

func TestChangeAndRestartWriteNoObjectPerNode(t *testing.T) {
	s := scene.New(t, "fleet", 200)
	release(s, "a", `config: {v: 1}`)
	seen := s.Record()

	start := s.EtcdRevision()
	s.Apply(s.Manifest("a", `config: {v: 2}`))
	stable := s.Await("a", "NoAgents", scene.Counts(counts{Selected: 200, Updated: 200, Unreported: 200})).Status.StableRevision
	seen.Assert(s.Nodes, `{"v":1}`, `{"v":2}`)
	writes := s.Writes(start)
	assert.Contains(t, writes, "/registry/internal.nodeconfig.dev/configrevisions/"+stable)
	assert.Less(t, len(writes), 15, "%q", writes)
	for _, key := range writes {
		assert.Regexp(t, `/(clusterconfigs|configrevisions|componentreleases|events)/`, key)
	}

	// A restart must also leave reports, failures and conflicts as they are.
	s.Succeed(s.Nodes[:3]...)
	s.Fail(s.Nodes[3])
	s.Set("b", `config: {v: 3}`)
	s.Await("b", "Conflict", scene.Counts(counts{Selected: 200, Failed: 1, Unreported: 196}))
	s.Await("a", "NodesFailing", scene.Is("Conflicted"), scene.Counts(counts{Selected: 200, Updated: 200, Failed: 1, Unreported: 196}))
	s.AwaitReconciler()
	before := content(s.List(t)...)

	start = s.EtcdRevision()
	s.RestartServers(func() {})
	assert.Equal(t, before, content(s.List(t)...))
	s.AwaitReconciler()
	assert.Empty(t, s.Writes(start))
}
