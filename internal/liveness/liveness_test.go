package liveness

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestLargeFleetIsCalledInPartsThatFitAnObject(t *testing.T) {
	var watched []Agent
	for i := range 50_000 {
		watched = append(watched, Agent{fmt.Sprint("node-", i/10), fmt.Sprint("component-", i%10)})
	}
	m, start := NewMonitor(timing), time.Unix(1, 0)
	m.Begin(start, watched, Conditions{AvailableSince: start})
	m.Begin(start.Add(DefaultDelay), watched, Conditions{AvailableSince: start})
	suspects := m.Suspects()
	require.Len(t, suspects, maxRoll)
	stored := NewRoll(suspects...).Without(suspects[0]).String()
	assert.Less(t, len(stored), 250<<10)

	left, err := ParseRoll(stored)
	require.NoError(t, err)
	m.Open(suspects)
	assert.Equal(t, suspects[1:], m.Close(left))
	_, err = ParseRoll(stored[1:])
	assert.ErrorContains(t, err, "not a multiple of 8")
}

func TestOverdueAgentIsUndecidedUntilItIsHeardOrVouchedForButNotForEver(t *testing.T) {
	heard, vouched, silent := Agent{"a", "c"}, Agent{"b", "c"}, Agent{"c", "c"}
	watched := []Agent{heard, vouched, silent}
	m, start := NewMonitor(timing), time.Unix(1, 0)
	begin := func(after time.Duration) { m.Begin(start.Add(after), watched, Conditions{AvailableSince: start}) }
	begin(0)
	assert.Empty(t, m.Undecided())
	begin(DefaultDelay)
	assert.Equal(t, watched, m.Undecided())

	m.Hear(heard, start.Add(time.Hour))
	m.Open(m.Suspects())
	m.Close(NewRoll(silent))
	assert.Equal(t, []Agent{silent}, m.Undecided(), "its mark is not stored yet")
	begin(5 * DefaultDelay)
	assert.Empty(t, m.Undecided())
}

func TestOlderAgentsWatchConcernsOnlyPromisesThatItMayHaveTakenOver(t *testing.T) {
	current, older := v1alpha1.ComponentStatus{Name: "a", Heartbeats: true}, v1alpha1.ComponentStatus{Name: "b"}
	assert.False(t, MayBeReplaced([]v1alpha1.ComponentStatus{older}, true))
	assert.True(t, MayBeReplaced([]v1alpha1.ComponentStatus{current, older}, true))
	assert.True(t, MayBeReplaced([]v1alpha1.ComponentStatus{current}, false))
	assert.False(t, MayBeReplaced([]v1alpha1.ComponentStatus{current, older}, false), "a neighbour's routine reconnection writes nothing")
}

func TestReclaimKeepsTheMarkOnlyIfAnOlderAgentWouldWriteAgain(t *testing.T) {
	lost := v1alpha1.ComponentStatus{Name: "a", Result: v1alpha1.ResultApplied, ObservedHash: "1", AppliedHash: "1", Heartbeats: true, LostSince: &metav1.Time{}}
	for name, test := range map[string]struct {
		served string
		result v1alpha1.Result
		kept   bool
	}{
		"in step":        {"1", v1alpha1.ResultApplied, true},
		"served no hash": {"", v1alpha1.ResultApplied, false},
		"served another": {"2", v1alpha1.ResultApplied, false},
		"failed":         {"1", v1alpha1.ResultFailed, false},
	} {
		report := lost
		report.Result = test.result
		want := report
		if test.kept {
			want.AppliedHash = ""
		} else {
			want.Heartbeats, want.LostSince = false, nil
		}
		for range 2 {
			Reclaim(&report, []v1alpha1.Component{{Name: "a", Hash: test.served}})
			assert.Equal(t, want, report, name)
		}
	}
}
