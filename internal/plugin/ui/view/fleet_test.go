package view

import (
	"errors"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// stateWith returns a cluster of one node that is served a component for each report.
func stateWith(reports ...nodeconfigv1alpha1.ComponentStatus) *live.State {
	meta := metav1.ObjectMeta{Name: "n"}
	state := &live.State{Status: map[live.Resource]live.Status{}, Served: []nodeconfigv1alpha1.NodeConfig{{ObjectMeta: meta}}}
	state.Nodes, state.Served[0].Status.Components = []corev1.Node{{ObjectMeta: meta}}, reports
	for _, report := range reports {
		state.Served[0].Spec.Components = append(state.Served[0].Spec.Components,
			nodeconfigv1alpha1.Component{Name: report.Name, State: nodeconfigv1alpha1.ComponentPresent, Hash: "h"})
	}
	for _, resource := range live.Resources {
		state.Status[resource] = live.Status{Access: live.All}
	}
	return state
}

func fleetOf(state *live.State, query url.Values) *Page {
	return NewWorld(state, Session{}, time.Time{}).Fleet(ParseFilter(query))
}

func TestALostAgentShowsInItsComponentAndInAll(t *testing.T) {
	since := new(metav1.NewTime(time.Unix(1e9, 0)))
	state := stateWith(
		nodeconfigv1alpha1.ComponentStatus{Name: "dns", Result: nodeconfigv1alpha1.ResultApplied, ObservedHash: "h"},
		nodeconfigv1alpha1.ComponentStatus{Name: "ntp", Result: nodeconfigv1alpha1.ResultApplied, ObservedHash: "h", LostSince: since},
	)
	for component, want := range map[string]Look{"": "Lost", "ntp": "Lost", "dns": "InStep", "other": "NotSelected"} {
		fleet := fleetOf(state, url.Values{"component": {component}}).Fleet
		assert.Equal(t, want, fleet.Groups[0].Cells[0].State, component)
		assert.Contains(t, fleet.Counts, Count{want, 1})
		require.Len(t, fleet.Concerns, 1, "a filter hides no concern")
		assert.Equal(t, "ntp has lost its agent on 1 node", fleet.Concerns[0].Title)
		assert.Equal(t, since, fleet.Concerns[0].Since)
	}
}

func TestNothingIsShownUntilEveryResourceHasAnsweredOrFailed(t *testing.T) {
	for _, resource := range live.Resources {
		state := stateWith()
		state.Status[resource] = live.Status{}
		assert.Equal(t, &Page{Loading: true}, fleetOf(state, nil), resource)

		state.Status[resource] = live.Status{Outage: &live.Outage{Err: errors.New("it is down")}}
		page := fleetOf(state, nil)
		assert.Equal(t, "it is down", page.Outage.Message, resource)
		assert.Nil(t, page.Fleet.Advice, "%s: a cluster that cannot be read is not empty", resource)
	}
}

func TestNumbersInNamesSortByValue(t *testing.T) {
	want := []string{"a", "a-1", "a-2-b9", "a-2-b10", "a-9", "a-10", "a-11", "a-100", "a-b", "b"}
	for i := range want {
		assert.Equal(t, want, slices.SortedFunc(slices.Values(slices.Concat(want[i:], want[:i])), compareNames))
	}
}
