package reconciler

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/internal/liveness"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// Heartbeats finds the agents that are lost.
type Heartbeats interface {
	// Lead marks them until ctx ends.
	Lead(ctx context.Context, conditions func() liveness.Conditions)
	// Overdue returns the nodes on which the component's agent may be about to be marked.
	Overdue(component string) sets.Set[string]
}

// watchAgents finds out whether agents can reach the API, and which of them no longer do.
func (c *controller) watchAgents(ctx context.Context) {
	var group wait.Group
	defer group.Wait()
	group.StartWithContext(ctx, c.probeAvailability)
	c.options.Heartbeats.Lead(ctx, c.agentConditions)
}

func (c *controller) agentConditions() liveness.Conditions {
	in := rollout.Input{Now: time.Now()}
	c.availability.fill(&in)
	conditions := liveness.Conditions{AvailableSince: in.InterruptedAt, Rebooting: sets.New[string]()}
	for _, outlook := range c.outlooks() {
		if outlook.MayBeRebooting(in.Now) {
			conditions.Rebooting.Insert(outlook.Permit.NodeName)
		}
	}
	return conditions
}
