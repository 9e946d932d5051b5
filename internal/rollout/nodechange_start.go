package rollout

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

const (
	// newNodeAge is how long after its creation a node needs no budget for its first config.
	newNodeAge = 10 * time.Minute
	// maxNodeChangeWaves bounds the size of a release in which many nodes make different changes.
	maxNodeChangeWaves = 256
)

// startNodeChanges gives slots to waiting nodes. It returns every node change, with
// what it waits for.
func startNodeChanges(p *plan, now *clock) (*plan, []nodeChange) {
	if !p.gradual() {
		return p, nil
	}
	var changes []nodeChange
	for _, node := range p.nodes {
		if p.isWaiting(node) {
			changes = append(changes, nodeChange{node: node, set: p.revisionSet(node), configs: p.changedConfigs(node)})
		}
	}
	next := p
	if len(changes) > 0 {
		s := newScheduler(p, now)
		s.sort(changes)
		for i := range changes {
			changes[i].wait = s.schedule(&changes[i])
		}
		if s.worthAWrite() {
			next = p.withNodeChanges(s.build())
		} else {
			for i := range changes {
				if changes[i].wait == inSlot {
					changes[i].wait = forBudget
				}
			}
		}
	}
	for _, wave := range p.nodeChanges.Waves {
		wait := inSlot
		if wave.Overdue {
			wait = failedItself
		}
		for id := range wave.Nodes {
			changes = append(changes, nodeChange{p.byID[id], wave.RevisionSet, wave.Configs, wait})
		}
	}
	slices.SortFunc(changes, func(a, b nodeChange) int { return cmp.Compare(a.node.index, b.node.index) })
	return next, changes
}

// scheduler collects the new slots of one step.
type scheduler struct {
	plan       *plan
	now        *clock
	settingsOf func(configNames) *settings

	retrying, unanswered sets.Set[statev1alpha1.NodeID]
	// failing counts, by revision set, the nodes that are failing it now.
	failing map[statev1alpha1.RevisionSet]int
	// trying counts the new slots by revision set, and silent the unanswered ones.
	trying, silent map[statev1alpha1.RevisionSet]int
	// usage has an entry for each set of configs that has been asked about.
	usage map[string]*usage
	waves []statev1alpha1.NodeChangeWave
}

// usage is the slots that count against the budget of some configs.
type usage struct {
	configs         configNames
	slots, notReady int
	// topology has the values of the configs' topologyKey among the node changes in those slots.
	topology sets.Set[string]
}

func newScheduler(p *plan, now *clock) *scheduler {
	s := &scheduler{
		plan: p, now: now, settingsOf: p.nodeChangeSettings(), usage: map[string]*usage{},
		retrying: sets.New(p.nodeChanges.Retrying...), unanswered: sets.New[statev1alpha1.NodeID](),
		failing: map[statev1alpha1.RevisionSet]int{}, trying: map[statev1alpha1.RevisionSet]int{}, silent: map[statev1alpha1.RevisionSet]int{},
	}
	for _, slot := range p.nodeChanges.Unanswered {
		s.unanswered.Insert(slot.Node)
		s.silent[slot.RevisionSet]++
	}
	for _, wave := range p.nodeChanges.Waves {
		if wave.Overdue {
			s.failing[wave.RevisionSet] += len(wave.Nodes)
		}
	}
	for _, node := range p.nodes {
		if s.hasFailed(node) && !p.evidence().inSlot.Has(node.ID) {
			s.failing[p.revisionSet(node)]++
		}
	}
	return s
}

// hasFailed reports whether the node is failing its config, and no retry has been asked for.
func (s *scheduler) hasFailed(node *nodeState) bool {
	return node.failingOn(s.plan.hash(node)) && !s.retrying.Has(node.ID)
}

// sort puts first the nodes whose answer says the most and costs the least. A node that
// has reported a failure tries again before another is put at risk, but one that was
// silent goes late, or it would stop the others again.
func (s *scheduler) sort(changes []nodeChange) {
	type key struct {
		class, permit int
		place         place
	}
	keys := make(map[*nodeState]key, len(changes))
	for _, c := range changes {
		retrying := s.retrying.Has(c.node.ID)
		class := slices.Index([]bool{c.node.Ready && retrying && c.node.failing(), c.node.healthy() && !retrying, c.node.Ready, true}, true)
		permit := 0
		if isDisruptive(s.plan.nodeChanges, c.set, c.configs) {
			permit = s.plan.permitOrder(c.node)
		}
		keys[c.node] = key{class, permit, c.node.place(s.settingsOf(c.configs).topologyKey)}
	}
	slices.SortFunc(changes, func(a, b nodeChange) int {
		x, y := keys[a.node], keys[b.node]
		return cmp.Or(cmp.Compare(x.class, y.class), cmp.Compare(x.permit, y.permit), x.place.compare(y.place))
	})
}

// schedule gives the node a slot, or says what it waits for.
func (s *scheduler) schedule(c *nodeChange) nodeWait {
	e, own, node := s.plan.evidence(), s.settingsOf(c.configs), c.node
	healthy, trial := e.healthy.Has(c.set), e.trial(c.set)
	isNew := healthy && node.applied() == render.AbsentHash && s.now.now.Sub(node.Created) < newNodeAge
	unbudgeted := isNew || slices.Contains(node.TaintKeys, s.plan.startupTaint)
	canary := !healthy && own.canaries > 0
	trying := e.trying[c.set] + s.trying[c.set]
	switch {
	case hasUnprovedRevisions(s.plan, node):
		return forRollout
	case trial.Halted:
		return halted
	case s.hasFailed(node) || slices.Contains(trial.Failed, node.ID):
		return failedItself
	case s.unanswered.Has(node.ID), canary && !node.Ready && trying+s.silent[c.set] >= own.canaries:
		return notReady
	case own.paused && (!unbudgeted || !healthy):
		return paused
	case node.rebooting, !unbudgeted && isDisruptive(s.plan.nodeChanges, c.set, c.configs) && s.plan.blocked(node):
		return forPermit
	case canary && trying >= own.canaries, healthy && !unbudgeted && !e.proved(c.set):
		return forCanaries
	case unbudgeted:
		return s.open(c, canary, true)
	}

	used, failing := s.usageOf(c.configs), 0
	if healthy {
		failing = s.failing[c.set]
	}
	switch {
	case failing >= own.budget:
		return behindFailures
	case !node.Ready && (used.slots+failing >= own.budget || 2*used.notReady >= own.budget):
		return notReady // such nodes are often off, and then hold their slots until the timeout
	case used.slots+failing >= own.budget, len(used.topology) > 0 && !used.topology.Has(node.place(own.topologyKey).topology):
		return forBudget
	}
	return s.open(c, canary, false)
}

// hasUnprovedRevisions reports whether the node has revisions from a rollout that has
// failed, has been taken over, or is still at its canaries. Only that rollout may try them.
func hasUnprovedRevisions(p *plan, node *nodeState) bool {
	return slices.ContainsFunc(p.rollouts, func(r *rolloutState) bool {
		if p.revisionSet(node) == p.revisionSet(node, r.index.stable) {
			return false
		}
		atCanaries := progressOf(&r.Rollout).succeeded == 0 && !r.index.passed(node.Node)
		return !r.index.reached(node.Node) || r.superseded || atCanaries
	})
}

func (s *scheduler) usageOf(configs configNames) *usage {
	if used := s.usage[configs.key()]; used != nil {
		return used
	}
	used := &usage{configs: configs, topology: sets.New[string]()}
	s.usage[configs.key()] = used
	for _, r := range s.plan.rollouts {
		if configs.overlaps(r.configs) {
			used.slots += len(r.index.attempts)
		}
	}
	for _, wave := range slices.Concat(s.plan.nodeChanges.Waves, s.waves) {
		if countsAgainst(&wave, configs) {
			for id := range wave.Nodes {
				s.count(used, s.plan.byID[id])
			}
		}
	}
	return used
}

func (s *scheduler) count(used *usage, node *nodeState) {
	used.slots++
	if node.Ready {
		used.topology.Insert(node.place(s.settingsOf(used.configs).topologyKey).topology)
	} else {
		used.notReady++
	}
}

func (s *scheduler) open(c *nodeChange, canary, unbudgeted bool) nodeWait {
	i := slices.IndexFunc(s.waves, func(wave statev1alpha1.NodeChangeWave) bool {
		return wave.RevisionSet == c.set && slices.Equal(wave.Configs, c.configs) &&
			wave.Canary == canary && wave.Unbudgeted == unbudgeted && wave.NotReady != c.node.Ready
	})
	if i < 0 {
		if len(s.plan.nodeChanges.Waves)+len(s.waves) >= maxNodeChangeWaves {
			return forBudget
		}
		i, s.waves = len(s.waves), append(s.waves, statev1alpha1.NodeChangeWave{
			Wave: statev1alpha1.Wave{Canary: canary, NotReady: !c.node.Ready}, RevisionSet: c.set, Configs: c.configs, Unbudgeted: unbudgeted,
		})
	}
	putSlot(&s.waves[i].Wave, c.node.ID, s.plan.hash(c.node), "")
	s.trying[c.set]++
	for _, used := range s.usage {
		if countsAgainst(&s.waves[i], used.configs) {
			s.count(used, c.node)
		}
	}
	return inSlot
}

// worthAWrite reports whether the new slots are half of a budget, or the last ones
// were opened long enough ago. Nodes that come one by one so share their writes.
func (s *scheduler) worthAWrite() bool {
	last := s.plan.nodeChanges.LastOpened
	if len(s.waves) == 0 || last == nil || last.After(s.now.now) {
		return len(s.waves) > 0
	}
	budgeted, budget := 0, len(s.plan.nodes)
	for _, wave := range s.waves {
		if wave.Unbudgeted || wave.Canary {
			if s.now.due(last.Add(batchDelay)) {
				return true
			}
		}
		if !wave.Unbudgeted {
			budgeted, budget = budgeted+len(wave.Nodes), min(budget, s.settingsOf(wave.Configs).budget)
		}
	}
	return 2*budgeted >= budget || s.now.due(last.Add(batchDelayFor(budget)))
}

func (s *scheduler) build() *statev1alpha1.NodeChanges {
	next := s.plan.nodeChanges.DeepCopy()
	next.LastOpened = new(s.now.stamp())
	for _, wave := range s.waves {
		wave.AttemptID = s.now.newID(string(wave.RevisionSet))
		s.now.start(&wave.Wave, s.settingsOf(wave.Configs).timeout)
		next.Waves = append(next.Waves, wave)
		next.Retrying = slices.DeleteFunc(next.Retrying, func(id statev1alpha1.NodeID) bool { return wave.Nodes[id] != "" })
	}
	return next
}
