package rollout

import (
	"maps"
	"slices"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
)

// takeBackSlots frees the slots of nodes that wait for a permit and have changed nothing,
// if their rollout has stopped or no permit is in sight. So such a slot never keeps
// another rollout from its turn.
func takeBackSlots(p *plan, gates gateList, now *clock) *plan {
	for _, r := range p.rollouts {
		if waiting := waitingSlots(p, r); len(waiting) > 0 {
			timedOut := slices.ContainsFunc(waiting, func(slot heldSlot) bool {
				wait := p.permitWait(slot.node)
				return wait != nil && wait.Reason == maintenance.WaitGivenBack
			})
			p, r = p.replace(r, takeBack(p, r, waiting, gates.check(p, r, now)))
			if timedOut {
				// Two nodes whose drains time out in turn would otherwise keep the turn for good.
				p = p.reorder(r, len(p.rollouts)-1)
			}
		}
	}
	return p
}

// heldSlot is a node and the index of its wave.
type heldSlot struct {
	wave int
	node *nodeState
}

func waitingSlots(p *plan, r *rolloutState) []heldSlot {
	var slots []heldSlot
	for i := range r.Waves {
		for _, id := range slices.Sorted(maps.Keys(r.Waves[i].Nodes)) {
			if p.waitsForPermit(&r.Waves[i], p.byID[id]) {
				slots = append(slots, heldSlot{i, p.byID[id]})
			}
		}
	}
	return slots
}

// takeBack returns the rollout without the slots that it gives up. gate is nil if all are open.
func takeBack(p *plan, r *rolloutState, waiting []heldSlot, gate *wait) statev1alpha1.Rollout {
	next := r.draft()
	next.Disruptive = r.Disruptive || slices.ContainsFunc(waiting, func(slot heldSlot) bool {
		return !r.Waves[slot.wave].Inherited && !r.Waves[slot.wave].Behind && !p.need(slot.node).Restore
	})
	for _, slot := range waiting {
		wave, node := &next.Waves[slot.wave], slot.node
		// A stage's window gates starts only, and a drain is a start.
		stopped := gate != nil && (gate.reason != configv1alpha1.ReasonWaitingForWindow || !p.isBeingDrained(node))
		switch {
		case wave.Inherited:
			if peeled := peelLayer(p, r, &next, node); !peeled && !stopped && r.unfinished() && !p.blocked(node) {
				continue
			}
		case !stopped && !p.blocked(node):
			continue
		case !stopped && !next.Disruptive && r.proved():
			// It waits for the sake of an earlier change, which must not hold this one up. Like
			// a node that is down, it keeps the revisions without a slot.
			next.Ahead = append(next.Ahead, node.ID)
		default:
			next.Ahead = withoutID(next.Ahead, node.ID)
			next.Deferred = append(withoutID(next.Deferred, node.ID), node.ID)
		}
		takeSlot(wave, node.ID)
	}
	next.Waves = withoutEmpty(next.Waves)
	next.Layers = slices.DeleteFunc(next.Layers, func(l statev1alpha1.Layer) bool { return len(l.Nodes) == 0 })
	return next
}

// peelLayer takes the node out of the layer that its inherited slot was for. That is
// the one without which it has the config that it runs, or else the last one that
// makes a difference. It reports whether there is one.
func peelLayer(p *plan, r *rolloutState, draft *statev1alpha1.Rollout, node *nodeState) bool {
	if r.index.reached(node.Node) {
		return false
	}
	found := -1
	for i := range slices.Backward(r.index.layers) {
		if !r.index.layers[i].has(node.Node) {
			continue
		}
		without := r.index
		without.layers = slices.Delete(slices.Clone(without.layers), i, i+1)
		overlays := without.appendLayers([]overlay{r.index.stable}, node.Node)
		hash := p.hash(node, overlays...)
		if hash != p.hash(node) && (found < 0 || hash == node.applied()) {
			found = i
		}
	}
	if found >= 0 {
		draft.Layers[found].Nodes = withoutID(draft.Layers[found].Nodes, node.ID)
	}
	return found >= 0
}

func withoutID(ids []statev1alpha1.NodeID, id statev1alpha1.NodeID) []statev1alpha1.NodeID {
	return slices.DeleteFunc(ids, func(other statev1alpha1.NodeID) bool { return other == id })
}

// proved reports whether the current stage needs no further success.
func (r *rolloutState) proved() bool { return r.restores || progressOf(&r.Rollout).succeeded > 0 }

// permitGate stops a rollout that has no slot open, and could only go on with nodes
// that can get no permit.
type permitGate struct{}

func (permitGate) check(p *plan, r *rolloutState, now *clock) *wait {
	if len(r.Waves) > 0 || !r.Disruptive && len(r.Deferred) == 0 && !p.anyRebooting {
		return nil
	}
	trial := *now
	_, ended, b := tryAdvance(p, r, &trial)
	if ended || len(b.given) > 0 || b.draft.Watermark != r.Watermark || b.parked.len() == 0 {
		return nil
	}
	w := waitForPermits(p, b.parked)
	w.parked = b.parked
	return &w
}

// takeBackNodeChanges does for node changes what takeBackSlots does for rollouts, and
// records which changes need a permit.
func takeBackNodeChanges(p *plan) *plan {
	if !p.gradual() || len(p.nodeChanges.Waves) == 0 {
		return p
	}
	var next *statev1alpha1.NodeChanges
	var settingsOf func(configNames) *settings
	for i, wave := range p.nodeChanges.Waves {
		for _, id := range slices.Sorted(maps.Keys(wave.Nodes)) {
			node, e := p.byID[id], p.evidence()
			if !p.waitsForPermit(&wave.Wave, node) || wave.Overdue {
				continue
			}
			if next == nil {
				next, settingsOf = p.nodeChanges.DeepCopy(), p.nodeChangeSettings()
			}
			if !isDisruptive(next, wave.RevisionSet, wave.Configs) {
				next.Disruptive = append(next.Disruptive, statev1alpha1.DisruptiveChange{RevisionSet: wave.RevisionSet, Configs: wave.Configs})
			}
			paused := settingsOf(wave.Configs).paused && (!wave.Unbudgeted || !e.healthy.Has(wave.RevisionSet))
			if paused || e.trial(wave.RevisionSet).Halted || hasUnprovedRevisions(p, node) || !wave.Unbudgeted && p.blocked(node) {
				takeSlot(&next.Waves[i].Wave, id)
				if node.failingOn(p.hash(node)) && !slices.Contains(next.Retrying, id) {
					next.Retrying = append(next.Retrying, id) // its retry is still owed
				}
			}
		}
	}
	if next == nil {
		return p
	}
	next.Waves = withoutEmptyChanges(next.Waves)
	return p.withNodeChanges(next)
}

func isDisruptive(changes *statev1alpha1.NodeChanges, set statev1alpha1.RevisionSet, configs configNames) bool {
	return slices.ContainsFunc(changes.Disruptive, func(change statev1alpha1.DisruptiveChange) bool {
		return change.RevisionSet == set && slices.Equal(change.Configs, configs)
	})
}
