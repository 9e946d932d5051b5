package maintenance

import (
	"cmp"
	"slices"
	"time"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// Outlook is what a rollout has to know about a node, whether or not it has a need.
type Outlook struct {
	// Permit is nil unless the node holds one.
	Permit *statev1alpha1.NodePermit
	// Deadline is when the present phase times out, and Timeout is how long that is
	// after its start or the latest boot. Both are zero in a soak.
	Deadline time.Time
	Timeout  time.Duration
	// Change is what a need would wait for, and GoBack what one that undoes a failure would.
	Change, GoBack *Wait
}

// MayBeRebooting reports whether the node has a permit to reboot, and is within its timeout.
func (o Outlook) MayBeRebooting(now time.Time) bool {
	return o.Permit != nil && o.Permit.RebootDeadline != nil && now.Before(o.Permit.RebootDeadline.Time)
}

// Outlooks has the nodes whose Outlook is not the zero value. It is never changed once shared.
type Outlooks map[statev1alpha1.NodeID]Outlook

func (s *step) outlooks() Outlooks {
	outlooks, stuck := Outlooks{}, map[*Group][]*Node{}
	for _, node := range s.nodes {
		if s.isStuck(node) {
			for _, g := range node.groups {
				stuck[g] = append(stuck[g], node.Node)
			}
		}
	}
	for _, node := range s.nodes {
		o := Outlook{Permit: node.permit}
		o.Deadline, o.Timeout = node.deadline()
		if node.permit == nil || node.permit.Phase != statev1alpha1.PermitDraining {
			room := s.roomFor(node, stuck)
			o.GoBack = cmp.Or(s.barrierTo(node, goBack), room)
			o.Change = cmp.Or(s.barrierTo(node, change), room)
		}
		if o.Permit != nil || o.Change != nil {
			outlooks[node.ID] = o
		}
	}
	return outlooks
}

// deadline gives a permit without a reboot the same time as one with, because a
// restart of the kubelet or the container runtime makes a node NotReady too.
func (n *nodeState) deadline() (time.Time, time.Duration) {
	switch permit := n.permit; {
	case permit == nil || permit.Phase == statev1alpha1.PermitSoaking:
		return time.Time{}, 0
	case permit.Phase == statev1alpha1.PermitDraining:
		return permit.Since.Add(n.drainTimeout()), n.drainTimeout()
	case permit.RebootDeadline != nil:
		return permit.RebootDeadline.Time, n.rebootTimeout()
	}
	return n.permit.Since.Add(n.rebootTimeout()), n.rebootTimeout()
}

// isStuck reports whether the node counts against its budgets, and no timer will end that.
func (s *step) isStuck(node *nodeState) bool {
	switch permit := node.permit; {
	case permit == nil:
		aboutToBeUncordoned := node.Unavailable() == "Cordoned" && node.PermitID != ""
		return !node.Empty && node.Unavailable() != "" && !aboutToBeUncordoned
	case permit.Exempt || permit.Phase == statev1alpha1.PermitDraining:
		return false
	case permit.Phase == statev1alpha1.PermitSoaking:
		return !node.Ready || !node.readyFor(permit.Grants)
	}
	deadline, _ := node.deadline()
	return s.due(deadline)
}

// roomFor is lacksRoom, and says whether the wait would remain once all maintenance
// that is under way has finished.
func (s *step) roomFor(node *nodeState, stuck map[*Group][]*Node) *Wait {
	if node.permit != nil {
		return &Wait{Reason: WaitOwnPermit, Message: "the node has yet to finish its earlier maintenance", Stuck: s.isStuck(node)}
	}
	wait := s.lacksRoom(node)
	if wait == nil {
		return nil
	}
	for _, g := range node.groups {
		if g.leavesNoRoom(node.Node, stuck[g]) {
			lasting := *cmp.Or(g.lacksRoom(node.Node), wait)
			lasting.Stuck = true
			return &lasting
		}
	}
	return wait
}

// leavesNoRoom reports whether the stuck nodes alone keep the node from a permit.
func (g *Group) leavesNoRoom(node *Node, stuck []*Node) bool {
	if len(stuck) >= g.Budget && node.Unavailable() == "" {
		return true
	}
	if len(stuck) == 0 {
		return false
	}
	holders, key := 0, g.Policy.topologyKey
	for _, holder := range g.Holders {
		if slices.Contains(stuck, holder) {
			if holders++; key != "" && holder.Facts.Labels[key] != node.Facts.Labels[key] {
				return true
			}
		}
	}
	return holders >= g.Budget
}
