package rollout

import (
	"slices"
	"time"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// noteOutlooks gives the nodes their state of maintenance.
func (f *fleet) noteOutlooks(outlooks maintenance.Outlooks, now *clock) {
	for id, outlook := range outlooks {
		node := f.byID[id]
		if node == nil {
			continue
		}
		node.outlook = outlook
		if node.inPhase(statev1alpha1.PermitApplying) {
			node.inMaintenance = !now.elapsedSince(node.lastStart(), outlook.Timeout)
			node.rebooting = !node.Ready && !now.due(outlook.Deadline)
			node.Ready = node.Ready || node.rebooting
			f.anyRebooting = f.anyRebooting || node.rebooting
		}
	}
}

func (n *nodeState) inPhase(phase statev1alpha1.PermitPhase) bool {
	return n.outlook.Permit != nil && n.outlook.Permit.Phase == phase
}

// lastStart returns when the node's reboot timeout began.
func (n *nodeState) lastStart() time.Time { return n.outlook.Deadline.Add(-n.outlook.Timeout) }

// usesPermit reports whether the node's agent has been served a permit, and may be acting on it.
func (p *plan) usesPermit(node *nodeState) bool {
	permit, ok := p.permits[node.ID]
	return ok && !permit.Declined && (node.report == nil || node.report.ObservedPermitID != permit.ID)
}

// isBeingDrained reports whether the node's drain has begun, and may yet serve this component.
func (p *plan) isBeingDrained(node *nodeState) bool {
	return node.inPhase(statev1alpha1.PermitDraining) || node.inMaintenance && maintenance.Standing{Permit: node.outlook.Permit}.Granted(p.component)
}

// need returns what the node's agent asks a permit for, or nil. A need for a hash
// that the node is no longer given is out of date, and so is that of a lost agent.
func (p *plan) need(node *nodeState) *nodeconfigv1alpha1.Need {
	if node.report == nil || node.report.Needs == nil || nodestate.IsLost(node.report) {
		return nil
	}
	if need := node.report.Needs; need.Restore || p.assigned(node).listed && need.Hash == p.hash(node) {
		return need
	}
	return nil
}

// waitsForPermit reports whether the node has changed nothing for its slot in the
// wave, and cannot until it is served a permit.
func (p *plan) waitsForPermit(wave *statev1alpha1.Wave, node *nodeState) bool {
	return node != nil && !wave.Succeeded && p.need(node) != nil && !p.usesPermit(node) && answerTo(p, wave, node) == ""
}

// permitWait returns what the node waits for if its next change needs a permit, or nil.
func (p *plan) permitWait(node *nodeState) *maintenance.Wait {
	if node.outlook.Change == nil || p.isBeingDrained(node) {
		return nil
	}
	hashWith := func(o overlay) string { return p.hash(node, o) }
	if need := p.need(node); need != nil && need.Restore ||
		slices.ContainsFunc(p.rollouts, func(r *rolloutState) bool { return r.index.undoesFailure(node.Node, node.applied(), hashWith) }) {
		return node.outlook.GoBack
	}
	return node.outlook.Change
}

// blocked reports whether the node's wait for a permit would be for a time or a person.
func (p *plan) blocked(node *nodeState) bool { return p.permitWait(node).Lasting() }

// permitOrder ranks a node for a change that needs a permit. One that is about to be
// disrupted for another component comes first, so that one drain and one reboot serve both.
func (p *plan) permitOrder(node *nodeState) int {
	wait := p.permitWait(node)
	shared := slices.ContainsFunc(node.Reports, func(report nodeconfigv1alpha1.ComponentStatus) bool {
		return report.Name != p.component && report.Needs != nil && !nodestate.IsLost(&report)
	})
	return slices.Index([]bool{
		node.inPhase(statev1alpha1.PermitDraining),
		shared && node.outlook.Permit == nil && !wait.Lasting(),
		wait == nil,
		!wait.Lasting() && wait != nil && wait.Reason == maintenance.WaitBudget,
		true,
	}, true)
}

// byPermitOrder returns the nodes, with those first that can get a permit soonest.
func (p *plan) byPermitOrder(nodes []*nodeState) []*nodeState {
	order := make(map[*nodeState]int, len(nodes))
	for _, node := range nodes {
		order[node] = p.permitOrder(node)
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *nodeState) int { return order[a] - order[b] })
}

// permitTimeout returns how long the agent may stay silent on the permit that it has been served.
func (p *plan) permitTimeout(node *nodeState, s *settings) time.Duration {
	if p.permits[node.ID].Disruption == nodeconfigv1alpha1.DisruptionReboot {
		return node.outlook.Timeout
	}
	return max(node.outlook.Timeout, s.timeout)
}
