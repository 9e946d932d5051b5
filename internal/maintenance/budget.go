package maintenance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

const (
	// maxPermits keeps the ledger within what etcd stores in one object.
	maxPermits = 500
	// maxNamed is how many nodes a message names.
	maxNamed = 5
)

// Group is the nodes of one policy.
type Group struct {
	Policy *Policy
	Budget int
	// Nodes are all that the policy selects. Holders and Unavailable are those that
	// count against the budget, with and without a permit.
	Nodes, Holders, Unavailable []*Node
	// Open is true while a window is open. NextOpening is zero if there are no windows.
	Open        bool
	NextOpening time.Time

	// stopped, closed and full are shared by all nodes that wait for them.
	stopped, closed, full *Wait
}

func newGroup(policy *Policy, now time.Time) *Group {
	g := &Group{Policy: policy, Open: policy.schedule.IsOpen(now), NextOpening: policy.schedule.NextOpening(now)}
	switch {
	case policy.Err != nil:
		g.stopped = &Wait{Reason: WaitInvalidPolicy, Message: fmt.Sprintf("%s permits nothing until it is corrected: %v", policy, policy.Err)}
	case policy.paused:
		g.stopped = &Wait{Reason: WaitPaused, Message: fmt.Sprintf("%s is paused", policy)}
	}
	if !g.Open {
		g.closed = &Wait{
			Reason: WaitWindow, Until: g.NextOpening,
			Message: fmt.Sprintf("the next window of %s opens at %s", policy, g.NextOpening.Format(time.RFC3339)),
		}
	}
	return g
}

// hold counts a new permit.
func (g *Group) hold(node *Node) {
	g.Holders, g.full = append(g.Holders, node), nil
	g.Unavailable = slices.DeleteFunc(g.Unavailable, func(other *Node) bool { return other == node })
}

// lacksRoom returns why the group cannot give the node a permit, or nil.
func (g *Group) lacksRoom(node *Node) *Wait {
	used := len(g.Holders)
	// Maintenance takes nothing more from a node that is out of service anyway. Our own
	// cordon, which is about to be lifted, does not make it so.
	if why := node.Unavailable(); why == "" || why == "Cordoned" && node.PermitID != "" {
		used += len(g.Unavailable)
	} else if why == configv1alpha1.ReasonAgentLost {
		used += len(g.Unavailable) - 1 // it is counted already, but still runs its Pods
	}
	if used >= g.Budget {
		if g.full == nil {
			g.full = &Wait{Reason: WaitBudget, Message: fmt.Sprintf("the budget of %d for %s is used by %s", g.Budget, g.Policy, g.Users())}
		}
		return g.full
	}
	key := g.Policy.topologyKey
	for _, holder := range g.Holders {
		if value := holder.Facts.Labels[key]; key != "" && value != node.Facts.Labels[key] {
			return &Wait{Reason: WaitTopology, Message: fmt.Sprintf("%s allows one %s at a time, and %s has %s=%s", g.Policy, key, holder.Facts.Name, key, value)}
		}
	}
	return nil
}

// Users names the first nodes that count against the budget, each with the cause.
func (g *Group) Users() string {
	var names []string
	for _, node := range g.Holders[:min(len(g.Holders), maxNamed)] {
		names = append(names, node.Facts.Name+" (permit)")
	}
	for _, node := range g.Unavailable[:min(len(g.Unavailable), maxNamed-len(names))] {
		names = append(names, node.Facts.Name+" ("+node.Unavailable()+")")
	}
	text := strings.Join(names, ", ")
	if more := len(g.Holders) + len(g.Unavailable) - len(names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
