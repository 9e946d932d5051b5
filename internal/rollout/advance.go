package rollout

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// advance gives the rollout's revisions to as many more nodes as it may.
func advance(p *plan, r *rolloutState, now *clock) (next *plan, ended bool) {
	next, ended, _ = tryAdvance(p, r, now)
	return next, ended
}

// tryAdvance also returns the builder, which tells what was done and what was not.
func tryAdvance(p *plan, r *rolloutState, now *clock) (next *plan, ended bool, b *waveBuilder) {
	q := newQueue(p, r)
	p, r = begin(p, r, q)
	b = newWaveBuilder(p, r)
	q = b.park(q)
	done, trying := progressOf(&r.Rollout), r.ownSlots()
	healthy := filter(q.ordered, func(node *nodeState) bool { return node.healthy() && b.needsSlot(node) })
	if r.Disruptive {
		healthy = p.byPermitOrder(healthy)
	}
	// Nodes that can use an inherited slot need no free one, so they go early.
	early := slices.Concat(q.retrying, filter(healthy, b.holdsSlot))
	healthy = slices.Concat(early, slices.DeleteFunc(healthy, b.holdsSlot))
	unproved := done.succeeded == 0 && !r.restores
	var decider *nodeState
	if unproved {
		decider = decidingNode(p, r)
	}
	candidates := healthy
	if decider != nil {
		// A node that only goes back to the stable revisions would prove nothing.
		candidates = filter(healthy, func(node *nodeState) bool { return p.canProve(r, node) || slices.Contains(q.retrying, node) })
	}
	parkedCandidate := slices.ContainsFunc(q.parked, func(node *nodeState) bool { return node.healthy() && (decider == nil || p.canProve(r, node)) })

	switch canariesLeft := r.settings.canaries - done.succeeded; {
	case unproved && done.failed > 0 && trying == 0 && len(candidates)+len(q.parked) == 0 && !slices.ContainsFunc(q.ordered, b.needsSlot):
		return fail(p, r), true, b
	case trying == 0 && len(candidates) == 0 && decider != nil && slices.Contains(r.Failed, decider.ID):
		return fail(p, r), true, b // every node that could prove the target has failed it, and would only fail again
	case canariesLeft > 0 && (len(candidates)+trying > 0 || parkedCandidate):
		for _, node := range candidates {
			if b.opened() < canariesLeft-trying {
				b.giveCanarySlot(node)
			}
		}
	case canariesLeft > 0 && decider != nil:
		b.giveCanarySlot(decider)
	case waitsForAgent(p, r):
	default:
		for _, node := range q.recovering {
			b.giveWithoutSlot(node)
		}
		if !b.walk(early, q.ordered, trying) || len(b.draft.Waves)+b.opened()+len(q.parked) > 0 {
			break
		}
		if decider == nil {
			p, r = p.replace(r, b.draft)
			return finishStage(p, r, now), true, b
		}
		b.giveSlot(decider, false)
	}
	if len(b.given) > 0 || b.draft.Watermark != r.Watermark {
		p, _ = p.replace(r, b.build(now))
	}
	return p, false, b
}

// begin marks the stage as started, and counts the affected nodes. It does so at the
// first turn, because rollouts ahead of this one change the count.
func begin(p *plan, r *rolloutState, q queue) (*plan, *rolloutState) {
	count, stage := int32(q.len()), currentStage(&r.Rollout)
	if (r.Affected > 0 || q.len()+q.later == 0) && (len(r.Stages) == 0 || stage.Started && (stage.Affected > 0 || count == 0)) {
		return p, r
	}
	draft := r.draft()
	stage = currentStage(&draft)
	draft.Affected = cmp.Or(draft.Affected, count+int32(q.later))
	// A node that a relabel has cost its revisions must not get them back because the stage starts.
	draft.Ahead = slices.DeleteFunc(draft.Ahead, func(id statev1alpha1.NodeID) bool { return p.byID[id] != nil && !r.index.reached(p.byID[id].Node) })
	stage.Started, stage.Affected = true, cmp.Or(stage.Affected, count)
	return p.replace(r, draft)
}

// ownSlots counts the open slots that are not inherited.
func (r *rolloutState) ownSlots() int {
	slots := 0
	for _, wave := range r.Waves {
		if !wave.Inherited {
			slots += len(wave.Nodes)
		}
	}
	return slots
}

func filter(nodes []*nodeState, keep func(*nodeState) bool) []*nodeState {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *nodeState) bool { return !keep(node) })
}

// queue is the nodes that a rollout still has to change in its current stage.
type queue struct {
	// recovering have a revision that failed on them, and do not wait for a slot.
	recovering []*nodeState
	// retrying keep a revision that failed on them, and must try it again.
	retrying []*nodeState
	// ordered are the others, in the rollout's order.
	ordered []*nodeState
	// parked must wait, whatever their place. waveBuilder.park takes them from the others.
	parked []*nodeState
	// later counts those of later stages.
	later int
}

func (q queue) len() int { return len(q.recovering) + len(q.retrying) + len(q.ordered) }

func newQueue(p *plan, r *rolloutState) queue {
	var q queue
	failedEarlier := sets.New(r.Recovering...)
	for _, node := range p.nodes {
		if r.index.reached(node.Node) {
			continue
		}
		unhealthy := failedEarlier.Has(node.ID) && (!node.healthy() || owesReport(p, node))
		changes := p.changesNode(r, node)
		retries := !changes && unhealthy && node.Ready && node.report != nil && !r.restores && p.isNew(r, node) && !leadsToHalt(p, r, node)
		// Other revisions with the same hash would cost the node its slot.
		changes = changes || p.gradual() && p.usesPermit(node) && p.evidence().inSlot.Has(node.ID) && p.revisionSet(node) != p.revisionSet(node, r.index.destination)
		switch {
		case !changes && !retries:
		case !r.inStage(node):
			q.later++
		case retries:
			q.retrying = append(q.retrying, node)
		case unhealthy && !wouldDisturb(p, r, node):
			q.recovering = append(q.recovering, node)
		default:
			q.ordered = append(q.ordered, node)
		}
	}
	slices.SortFunc(q.ordered, r.compareNodes)
	return q
}

func (r *rolloutState) compareNodes(a, b *nodeState) int {
	return r.index.place(a.Node).compare(r.index.place(b.Node))
}

// wouldDisturb reports whether the node is serving on its last good config, and
// the rollout has another one for it.
func wouldDisturb(p *plan, r *rolloutState, node *nodeState) bool {
	return node.restored() && p.hash(node, r.index.destination) != node.applied()
}

// owesReport reports whether the node's agent has not answered the hash that it is
// served. A node that is served none owes nothing.
func owesReport(p *plan, node *nodeState) bool {
	hash := p.hash(node)
	return hash != "" && node.report.ObservedHash != hash
}

// decidingNode returns the node of the current stage that is best placed to prove the
// target, however unhealthy, or nil if no agent has anything to prove.
func decidingNode(p *plan, r *rolloutState) *nodeState {
	failed := sets.New(r.Failed...)
	fitness := func(node *nodeState) int {
		return slices.Index([]bool{failed.Has(node.ID), !node.Ready, node.failing() && !node.restored(), node.failing(), true}, true)
	}
	var best *nodeState
	for _, node := range p.nodes {
		if node.report != nil && (best == nil || fitness(node) > fitness(best)) && r.inStage(node) && p.canProve(r, node) && !leadsToHalt(p, r, node) {
			best = node
		}
	}
	return best
}
