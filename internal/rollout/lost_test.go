package rollout

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func loseAgent(node *Node) {
	node.Reports = slices.Clone(node.Reports)
	node.Report(component).LostSince = &metav1.Time{}
}

// The simulation's checks know NotReady nodes, and see lost agents in their place.
func TestLostAgentIsToRolloutsWhatANotReadyNodeIs(t *testing.T) {
	failedSlots := 0
	for seed := range 200 {
		s := simulate(seed, func(c *cluster, in Input) Outcome {
			asNotReady := NewPlanner(sharedCache).Step(in)
			in.Nodes = slices.Clone(in.Nodes)
			for i, node := range in.Nodes {
				if lost := *node; !node.Ready && node.Report(component) != nil {
					loseAgent(&lost)
					lost.Ready, in.Nodes[i] = true, &lost
				}
			}
			outcome := c.planner.Step(in)
			for name, status := range outcome.Statuses {
				require.Equal(t, asNotReady.Statuses[name].Reason, status.Reason, "seed %d", seed)
				require.Equal(t, asNotReady.Statuses[name].Nodes, status.Nodes, "seed %d", seed)
				if slices.ContainsFunc(status.Failures, func(f configv1alpha1.Failure) bool { return f.Reason == configv1alpha1.ReasonAgentLost }) {
					failedSlots++
				}
			}
			return outcome
		})
		require.Empty(t, s.violation, "seed %d", seed)
	}
	assert.NotZero(t, failedSlots)
}

func TestLostAgentIsNoCanaryButItsNeighbourMayBe(t *testing.T) {
	canaryAfter := func(change func(*cluster)) []string {
		c := established(3)
		change(c)
		c.apply("a", content("", 0, `{"a":2}`), oneByOne)
		c.wait(2 * time.Second)
		require.Len(t, c.slots(), 1)
		return c.slots()
	}
	first := canaryAfter(func(*cluster) {})
	assert.NotEqual(t, first, canaryAfter(func(c *cluster) { c.changeNode(first[0], loseAgent) }))
	assert.Equal(t, first, canaryAfter(func(c *cluster) {
		c.changeNode(first[0], func(node *Node) {
			node.Reports = append(slices.Clone(node.Reports), nodeconfigv1alpha1.ComponentStatus{Name: "other", LostSince: &metav1.Time{}})
		})
	}))
}

func TestSoakDoesNotEndWhileTheAgentIsOverdue(t *testing.T) {
	overdueCanary := func() (*cluster, string, sets.Set[string]) {
		c, overdue := established(3), sets.New[string]()
		c.decide = func(in Input) Outcome {
			in.OverdueAgents = overdue
			return c.planner.Step(in)
		}
		c.apply("a", content("", 0, `{"a":2}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(60)), MaxUnavailable: oneByOne.MaxUnavailable})
		c.wait(2 * time.Second)
		canary := c.slots()[0]
		c.answerSlots(applied)
		overdue.Insert(canary)
		c.wait(61 * time.Second)
		require.Equal(t, []string{canary}, c.slots())
		require.Equal(t, c.now.Add(overdueRecheck), c.outcome.WakeAt)
		return c, canary, overdue
	}

	c, canary, overdue := overdueCanary()
	overdue.Clear()
	c.wait(overdueRecheck)
	assert.Len(t, c.slots(), 1)
	assert.NotContains(t, c.slots(), canary, "its heartbeat has arrived")

	c, canary, _ = overdueCanary()
	c.changeNode(canary, loseAgent)
	c.step()
	require.NotEmpty(t, c.outcome.Statuses["a"].Failures)
	assert.Equal(t, configv1alpha1.ReasonAgentLost, c.outcome.Statuses["a"].Failures[0].Reason)
}
