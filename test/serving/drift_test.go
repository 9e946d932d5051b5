package serving

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

var motd = v1alpha1.Difference{Resource: "file:/etc/motd", Message: "content differs", Diff: "-hello\n+goodbye\n"}

// reportDrift repeats the node's result with the outcome of a comparison.
func reportDrift(s *scene.Scene, node string, differences ...v1alpha1.Difference) *v1alpha1.NodeConfig {
	report := s.Reported(s.Get(node))
	report.LastTransitionTime, report.ReportedBy = nil, ""
	report.SetDifferences(differences)
	return s.Report(node, report)
}

func TestDriftShowsInAConditionATableAndAMetric(t *testing.T) {
	s := scene.New(t, "drift", 2)
	s.Establish("a", `config: {a: 1}`)
	s.Await("a", configv1alpha1.ReasonRolledOut, scene.Counts(counts{Selected: 2, Updated: 2}))
	node := s.Nodes[0]
	wait := func(condition string) {
		s.Kubectl("wait", "--for=condition="+condition, "nodeconfig/"+node, "--timeout="+harness.Timeout.String())
	}
	requireCounted := func(want int) {
		s.Spread()
		for replica := range s.Replicas() {
			require.Contains(t, scrape(t, s, replica), fmt.Sprintf("\nnodeconfig_drifted_nodes{component=%q} %d\n", s.Name, want))
		}
	}
	before := s.Get(node)
	require.Len(t, before.Status.Conditions, 1, "no agent looks for drift")

	reportDrift(s, node)
	wait("Drifted=false")
	requireCounted(0)
	assert.NotContains(t, s.Kubectl("get", "nodeconfig", node), "drift in")

	revision := s.EtcdRevision()
	forwarding := v1alpha1.Difference{Resource: "sysctl:net.ipv4.ip_forward"}
	drifted := reportDrift(s, node, motd, forwarding)
	reportDrift(s, node, motd, forwarding)
	wait("Drifted")
	requireCounted(1)
	assert.Equal(t, ready(before), drifted.Status.Conditions[0])
	assert.Equal(t, &[]v1alpha1.Difference{motd, forwarding}, s.Reported(drifted).Drift)
	assert.Regexp(t, `True +Applied .* drift in `+s.Name+`: file:/etc/motd and 1 more`, s.Kubectl("get", "nodeconfig", node))
	s.AwaitReconciler()
	assert.Len(t, s.Writes(revision), 1, "neither the repeat nor the reconciler writes")

	_, err := scene.Send(t.Context(), s.Client, node, "", v1alpha1.ComponentStatus{Name: "unreleased", Drift: &[]v1alpha1.Difference{motd}})
	require.NoError(t, err)
	reportDrift(s, node)
	requireCounted(0)
	assert.NotContains(t, scrape(t, s, 0), `"unreleased"`)
	assert.Equal(t, "unreleased: file:/etc/motd", meta.FindStatusCondition(s.Get(node).Status.Conditions, v1alpha1.ConditionDrifted).Message)

	_, err = scene.Send(t.Context(), s.Client, node, "", v1alpha1.ComponentStatus{Name: "unreleased", Drift: &[]v1alpha1.Difference{}})
	require.NoError(t, err)
	wait("Drifted=false")

	_, err = scene.Send(t.Context(), s.Client, node, "", v1alpha1.ComponentStatus{Name: s.Name, Drift: new(slices.Repeat([]v1alpha1.Difference{motd}, 21))})
	assert.True(t, apierrors.IsInvalid(err), "%v", err)
	assert.ErrorContains(t, err, "].drift: Too many: 21: must have at most 20")
}

func TestDriftedNodesNeedSlotsAndDoNotFail(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "budget", 3)
	s.Establish("a", `config: {a: 1}`)
	for _, node := range s.Nodes {
		reportDrift(s, node, motd)
	}
	s.Spread()
	s.Set("a", `config: {a: 2}, rollout: {maxUnavailable: 1}`)
	for done := range s.Nodes {
		node := s.AwaitSlots(1)[0]
		require.Len(t, s.Having(`{"a":2}`), done+1)
		given := s.Component(s.Get(node))
		s.Report(node, v1alpha1.ComponentStatus{
			ObservedHash: given.Hash, AppliedHash: given.Hash, ObservedAttemptID: given.AttemptID,
			Result: v1alpha1.ResultApplied, Drift: &[]v1alpha1.Difference{motd},
		})
		harness.Eventually(t, func(t *assert.CollectT) { assert.NotContains(t, s.Slots(), node) })
	}
	s.Await("a", configv1alpha1.ReasonRolledOut, scene.Counts(counts{Selected: 3, Updated: 3}))
}

func TestLargestDriftOfEveryComponentStopsNoResult(t *testing.T) {
	t.Parallel()
	s := scene.New(t, "fulldrift", 1)
	// "<" takes six bytes to store.
	fill := func(size int) string { return strings.Repeat("<", size) }
	largest := slices.Repeat([]v1alpha1.Difference{{
		Resource: fill(v1alpha1.MaxDriftResourceBytes), Message: fill(v1alpha1.MaxDriftMessageBytes), Diff: fill(v1alpha1.MaxDriftDiffBytes),
	}}, v1alpha1.MaxDrift)
	send := func(i int) *v1alpha1.NodeConfig {
		report := v1alpha1.ComponentStatus{
			Name: fmt.Sprint("c", i), ObservedHash: "a", Result: v1alpha1.ResultFailed, Message: fill(v1alpha1.MaxMessageBytes), Drift: &largest,
		}
		if i >= v1alpha1.MaxReports-10 {
			report.Details = &runtime.RawExtension{Raw: fmt.Appendf(nil, `{"a":%q}`, fill(16000))}
		}
		config, err := scene.Send(t.Context(), s.Client, s.Nodes[0], "", report)
		require.NoError(t, err, report.Name)
		return config
	}
	for i := range v1alpha1.MaxReports {
		send(i)
	}
	revision := s.EtcdRevision()
	send(0)
	stored := send(v1alpha1.MaxReports - 1).Status.Components
	assert.Empty(t, s.Writes(revision))
	require.Len(t, stored, v1alpha1.MaxReports)
	for _, report := range stored {
		assert.Equal(t, v1alpha1.ResultFailed, report.Result, report.Name)
		assert.NotEmpty(t, report.Differences(), report.Name)
	}
}
