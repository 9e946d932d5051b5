package rollout

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// waveBuilder collects one advance of one rollout in a draft.
type waveBuilder struct {
	plan    *plan
	rollout *rolloutState

	draft statev1alpha1.Rollout
	// waves are the new slots, with one wave for each combination of flags.
	waves []statev1alpha1.Wave
	free  int
	// given are the nodes that get the rollout's revisions in this advance.
	given sets.Set[statev1alpha1.NodeID]
	// trying counts the new slots by revision set, under a Gradual policy.
	trying map[statev1alpha1.RevisionSet]int
	// parked are the nodes that get nothing in this advance, because of permits.
	parked nodeSet
}

func newWaveBuilder(p *plan, r *rolloutState) *waveBuilder {
	return &waveBuilder{
		plan: p, rollout: r, draft: r.draft(), free: r.settings.budget - len(r.index.attempts) - p.nodeChangeSlots(r.configs),
		given: sets.New[statev1alpha1.NodeID](), trying: map[statev1alpha1.RevisionSet]int{},
	}
}

// park sets aside the nodes that must not be given anything now.
func (b *waveBuilder) park(q queue) queue {
	parks := func(slotted bool) func(*nodeState) bool {
		return func(node *nodeState) bool {
			if !b.mustWait(node, func() bool { return slotted || b.needsSlot(node) }) {
				return false
			}
			q.parked = append(q.parked, node)
			b.parked.add(node.index)
			return true
		}
	}
	q.recovering = slices.DeleteFunc(q.recovering, func(node *nodeState) bool { return b.isPinned(node) && parks(false)(node) })
	q.retrying, q.ordered = slices.DeleteFunc(q.retrying, parks(true)), slices.DeleteFunc(q.ordered, parks(false))
	return q
}

// mustWait reports whether the node is using a permit, or would have its slot taken back at once.
func (b *waveBuilder) mustWait(node *nodeState, needsSlot func() bool) bool {
	r := b.rollout
	deferred := r.index.deferred.Has(node.ID)
	return b.isPinned(node) || (deferred && !r.proved() || r.Disruptive && (deferred || needsSlot())) && b.plan.blocked(node)
}

// isPinned reports whether the node is down for a permit, or has been served one for
// a slot, which must then run its course.
func (b *waveBuilder) isPinned(node *nodeState) bool {
	if node.rebooting || !b.plan.usesPermit(node) {
		return node.rebooting
	}
	return b.holdsSlot(node) || b.plan.gradual() && slices.ContainsFunc(b.plan.nodeChanges.Waves, func(wave statev1alpha1.NodeChangeWave) bool {
		return !wave.Overdue && wave.Nodes[node.ID] != ""
	})
}

// opened counts the new slots.
func (b *waveBuilder) opened() int {
	slots := 0
	for _, wave := range b.waves {
		slots += len(wave.Nodes)
	}
	return slots
}

// holdsSlot reports whether the node still has a slot from before this advance.
func (b *waveBuilder) holdsSlot(node *nodeState) bool {
	_, held := b.rollout.index.attempts[node.ID]
	return held && !b.given.Has(node.ID)
}

func (b *waveBuilder) hasSlotFor(node *nodeState) bool { return b.free > 0 || b.holdsSlot(node) }

// needsSlot reports whether the node takes a slot in its turn. The others get the
// revisions without one or, under a Gradual policy, are left to wait as node changes.
func (b *waveBuilder) needsSlot(node *nodeState) bool {
	p, r := b.plan, b.rollout
	if !node.healthy() && !wouldDisturb(p, r, node) {
		return false
	}
	if !p.gradual() {
		return true
	}
	return !leadsToHalt(p, r, node) && !b.leavesToNodeChange(node)
}

// leavesToNodeChange reports whether the node has a change of its own ahead of it, which
// the rollout must not make: going back has no canaries, and a config that the node
// neither gains nor loses would get the blame for a failure.
func (b *waveBuilder) leavesToNodeChange(node *nodeState) bool {
	p, r := b.plan, b.rollout
	if b.holdsSlot(node) || nodestate.Runs(node.report, p.hash(node)) {
		return false
	}
	return r.restores || r.skipsGates(p) || !p.changedConfigs(node).overlaps(r.configs)
}

// walk gives slots to the early nodes, and then follows the order until the
// budget or a topology value runs out. It reports whether it got to the end.
func (b *waveBuilder) walk(early, ordered []*nodeState, trying int) bool {
	// Once a node waits for the canaries of its revision set the watermark stays, but
	// the nodes behind it may still take slots.
	skipped := false
	for _, node := range early {
		if !b.hasSlotFor(node) {
			return false
		}
		b.offerSlot(node)
		skipped = skipped || !b.given.Has(node.ID)
	}
	watermark, topology := b.rollout.index.watermark, b.openTopology()
	for i, node := range ordered {
		next := b.rollout.index.place(node.Node)
		if busy := trying+b.opened() > 0 || skipped; busy && next.topology != topology {
			return false
		}
		if b.rollout.Disruptive && (i == 0 || next.topology != topology) {
			b.offerByPermitOrder(ordered[i:])
		}
		switch {
		case b.given.Has(node.ID):
		case b.free <= 0:
			return false
		case b.needsSlot(node):
			b.offerSlot(node)
			skipped = skipped || !b.given.Has(node.ID)
		case !skipped:
			b.give(node)
		}
		topology = next.topology
		if !skipped && next.compare(watermark) > 0 {
			b.draft.Watermark = next.String()
		}
	}
	return !skipped
}

// openTopology returns the topology value that the rollout is in. That is the
// watermark's, unless deferred nodes of an earlier one hold slots.
func (b *waveBuilder) openTopology() string {
	index := &b.rollout.index
	topology := index.watermark.topology
	for _, wave := range b.rollout.Waves {
		for id := range wave.Nodes {
			if node := b.plan.byID[id]; node != nil && !wave.Inherited && b.rollout.Disruptive {
				topology = min(topology, index.place(node.Node).topology)
			}
		}
	}
	return topology
}

// offerByPermitOrder fills the free slots from the nodes that share the first one's topology value.
func (b *waveBuilder) offerByPermitOrder(ordered []*nodeState) {
	if b.free <= 0 {
		return
	}
	index := &b.rollout.index
	topology := index.place(ordered[0].Node).topology
	if end := slices.IndexFunc(ordered, func(node *nodeState) bool { return index.place(node.Node).topology != topology }); end >= 0 {
		ordered = ordered[:end]
	}
	for _, node := range b.plan.byPermitOrder(filter(ordered, b.needsSlot)) {
		if b.free > 0 && !b.given.Has(node.ID) {
			b.offerSlot(node)
		}
	}
}

// offerSlot gives the node a slot after the rollout's canaries have passed. Under a
// Gradual policy, each revision set that they did not try needs canaries of its own.
func (b *waveBuilder) offerSlot(node *nodeState) {
	p, r := b.plan, b.rollout
	if !p.gradual() || r.settings.canaries == 0 {
		b.giveSlot(node, false)
		return
	}
	switch set := p.revisionSet(node, r.index.destination); {
	case p.evidence().proved(set):
		b.giveSlot(node, false)
	case !p.evidence().healthy.Has(set):
		b.giveCanarySlot(node)
	}
}

// giveCanarySlot does nothing if the node's revision set has all of its canaries.
func (b *waveBuilder) giveCanarySlot(node *nodeState) {
	if p, r := b.plan, b.rollout; p.gradual() {
		set := p.revisionSet(node, r.index.destination)
		if !p.evidence().healthy.Has(set) && p.evidence().trying[set]+b.trying[set] >= r.settings.canaries {
			return
		}
	}
	b.giveSlot(node, true)
}

// give records that the node gets the rollout's revisions, and frees a slot that it inherited.
func (b *waveBuilder) give(node *nodeState) {
	if b.holdsSlot(node) {
		for i := range b.draft.Waves {
			takeSlot(&b.draft.Waves[i], node.ID)
		}
		b.draft.Waves = withoutEmpty(b.draft.Waves)
		b.free++
	}
	b.given.Insert(node.ID)
	b.draft.Deferred = withoutID(b.draft.Deferred, node.ID)
}

// giveWithoutSlot gives the node the revisions out of order.
func (b *waveBuilder) giveWithoutSlot(node *nodeState) {
	b.give(node)
	b.draft.Ahead = append(b.draft.Ahead, node.ID)
}

// giveSlot does nothing if there is no slot for the node.
func (b *waveBuilder) giveSlot(node *nodeState, canary bool) {
	if !b.hasSlotFor(node) {
		return
	}
	if b.mustWait(node, func() bool { return true }) {
		b.parked.add(node.index)
		return
	}
	behind := b.isBehind(node)
	b.give(node)
	b.free--
	i := slices.IndexFunc(b.waves, func(wave statev1alpha1.Wave) bool {
		return wave.Canary == canary && wave.NotReady != node.Ready && wave.Behind == behind
	})
	if i < 0 {
		i, b.waves = len(b.waves), append(b.waves, statev1alpha1.Wave{Canary: canary, NotReady: !node.Ready, Behind: behind})
	}
	var set statev1alpha1.RevisionSet
	if b.plan.gradual() {
		set = b.plan.revisionSet(node, b.rollout.index.destination)
		b.trying[set]++
	}
	putSlot(&b.waves[i], node.ID, b.plan.hash(node, b.rollout.index.destination), set)
}

// isBehind reports whether the node has a change or a repair to make that is not the rollout's.
func (b *waveBuilder) isBehind(node *nodeState) bool {
	p, r := b.plan, b.rollout
	if !p.assigned(node).listed || len(r.index.appendLayers(nil, node.Node)) > 0 || r.index.reached(node.Node) {
		return false
	}
	return p.need(node) != nil || p.hash(node) != "" && p.hash(node) != node.applied()
}

func (b *waveBuilder) build(now *clock) statev1alpha1.Rollout {
	index, watermark := &b.rollout.index, parsePlace(b.draft.Watermark)
	for i := range b.parked.all() {
		node := b.plan.nodes[i]
		overtaken := index.place(node.Node).compare(watermark) <= 0 && !index.reached(node.Node) && !b.given.Has(node.ID)
		if overtaken && !index.deferred.Has(node.ID) {
			b.draft.Deferred = append(b.draft.Deferred, node.ID)
		}
	}
	for _, wave := range b.waves {
		wave.AttemptID = now.newID(b.rollout.index.destination.key)
		now.start(&wave, b.rollout.settings.timeout)
		b.draft.Waves = append(b.draft.Waves, wave)
	}
	return b.draft
}
