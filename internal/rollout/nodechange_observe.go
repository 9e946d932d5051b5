package rollout

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// observeNodeChanges closes the slots of node changes, and keeps the record of
// which revision sets have failed.
func observeNodeChanges(p *plan, now *clock) *plan {
	if !p.gradual() {
		return p
	}
	return forgetSettled(retryNodeChanges(closeNodeChangeSlots(p, now)))
}

func closeNodeChangeSlots(p *plan, now *clock) *plan {
	if len(p.nodeChanges.Waves) == 0 {
		return p
	}
	next, settingsOf := p.nodeChanges.DeepCopy(), p.nodeChangeSettings()
	var changes batch
	open, budget := 0, 0
	for i := range next.Waves {
		wave := &next.Waves[i]
		s := settingsOf(wave.Configs)
		if now.isFromTheFuture(wave.Wave) {
			now.start(&wave.Wave, s.timeout)
		}
		if !wave.Overdue {
			open, budget = open+len(wave.Nodes), max(budget, s.budget)
		}
		for _, id := range slices.Sorted(maps.Keys(wave.Nodes)) {
			state, failure := observeNodeChangeSlot(p, s, wave, id, now)
			changes.add(p, &wave.Wave, slotChange{i, id, state, failure})
		}
	}
	// Nodes may come a few at a time, so half of the open slots is not yet a batch.
	changes.urgent = changes.urgent || len(changes.changes) >= open
	c := slotCloser{plan: p, now: now, next: next, moved: map[slotMove]int{}}
	for _, change := range changes.take(max(open, min(budget, len(p.nodes))), now) {
		c.close(change, settingsOf(next.Waves[change.wave].Configs))
	}
	next.Waves = withoutEmptyChanges(next.Waves)
	return p.withNodeChanges(next)
}

func observeNodeChangeSlot(p *plan, s *settings, wave *statev1alpha1.NodeChangeWave, id statev1alpha1.NodeID, now *clock) (slotState, statev1alpha1.NodeFailure) {
	node := p.byID[id]
	hasRolloutSlot := slices.ContainsFunc(p.rollouts, func(r *rolloutState) bool { return r.index.attempts[id] != "" })
	switch {
	case node == nil || hasRolloutSlot || !p.assigned(node).listed || p.revisionSet(node) != wave.RevisionSet:
		return slotAbandoned, statev1alpha1.NodeFailure{}
	case !wave.Overdue:
		return observeSlot(p, s, &wave.Wave, node, func() bool { return true }, now)
	case node.Ready && node.report != nil && node.report.ObservedAttemptID == wave.AttemptID:
		return slotAbandoned, statev1alpha1.NodeFailure{} // from here on its report speaks for it
	}
	return slotOpen, statev1alpha1.NodeFailure{}
}

func withoutEmptyChanges(waves []statev1alpha1.NodeChangeWave) []statev1alpha1.NodeChangeWave {
	return slices.DeleteFunc(waves, func(wave statev1alpha1.NodeChangeWave) bool { return len(wave.Nodes) == 0 })
}

// slotCloser records closed slots in a draft.
type slotCloser struct {
	plan *plan
	now  *clock
	next *statev1alpha1.NodeChanges
	// moved has the index of the wave that takes the slots of each move.
	moved map[slotMove]int
}

func (c *slotCloser) close(change slotChange, s *settings) {
	wave, node := c.next.Waves[change.wave], c.plan.byID[change.id]
	hash, _ := takeSlot(&wave.Wave, change.id)
	switch {
	case change.state.staysOpen():
		c.move(slotMove{change.wave, change.state}, change.id, hash, s)
	case change.state == slotSucceeded && wave.RevisionSet == noRevisions:
		c.trial(noRevisions).Succeeded = true
	case change.state != slotFailed:
	case wave.NotReady && !node.Ready && change.failure.Reason == configv1alpha1.ReasonNodeTimeout:
		c.next.Unanswered = append(c.next.Unanswered, statev1alpha1.UnansweredSlot{Node: change.id, RevisionSet: wave.RevisionSet, Since: c.now.stamp()})
	case wave.Canary || !c.plan.evidence().healthy.Has(wave.RevisionSet):
		c.recordFailure(wave.RevisionSet, change, s)
	case !node.failing() || node.report.ObservedAttemptID != wave.AttemptID:
		c.move(slotMove{change.wave, slotFailed}, change.id, hash, s)
	}
}

func (c *slotCloser) move(move slotMove, id statev1alpha1.NodeID, hash string, s *settings) {
	if _, ok := c.moved[move]; !ok {
		wave := c.next.Waves[move.from]
		wave.Wave, wave.Overdue = successor(wave.Wave, move.state, s, c.now), move.state == slotFailed
		c.moved[move], c.next.Waves = len(c.next.Waves), append(c.next.Waves, wave)
	}
	putSlot(&c.next.Waves[c.moved[move]].Wave, id, hash, "")
}

// trial returns the draft's trial of the set, which it adds if there is none.
func (c *slotCloser) trial(set statev1alpha1.RevisionSet) *statev1alpha1.Trial {
	i := slices.IndexFunc(c.next.Trials, func(trial statev1alpha1.Trial) bool { return trial.RevisionSet == set })
	if i < 0 {
		i, c.next.Trials = len(c.next.Trials), append(c.next.Trials, statev1alpha1.Trial{RevisionSet: set})
	}
	return &c.next.Trials[i]
}

func (c *slotCloser) recordFailure(set statev1alpha1.RevisionSet, change slotChange, s *settings) {
	described := 0
	for _, trial := range c.next.Trials {
		described += len(trial.Failures)
	}
	trial := c.trial(set)
	trial.Failed = append(trial.Failed, change.id)
	trial.Halted = trial.Halted || len(trial.Failed) > s.maxFailures
	if described < maxListed {
		trial.Failures = append(trial.Failures, change.failure)
	}
}

// retryNodeChanges forgets the failures of nodes that have, gain or lose a config whose attempt has risen.
func retryNodeChanges(p *plan) *plan {
	attempts := p.raisedAttempts()
	if maps.Equal(attempts, p.nodeChanges.Attempts) {
		return p
	}
	raised := configNames(slices.Sorted(maps.Keys(attempts)))
	raised = slices.DeleteFunc(raised, func(name string) bool { return attempts[name] <= p.nodeChanges.Attempts[name] })
	next := p.nodeChanges.DeepCopy()
	next.Attempts = attempts
	if len(raised) == 0 {
		return p.withNodeChanges(next)
	}

	retried, retrying := sets.New[statev1alpha1.RevisionSet](), sets.New(next.Retrying...)
	for _, node := range p.nodes {
		has := slices.ContainsFunc(node.class.sources(p.assigned(node).set), func(source *render.Source) bool { return slices.Contains(raised, source.Name) })
		if has || p.isWaiting(node) && raised.overlaps(p.changedConfigs(node)) {
			retried.Insert(p.revisionSet(node))
		}
	}
	for _, node := range p.nodes {
		if retried.Has(p.revisionSet(node)) && node.failing() {
			retrying.Insert(node.ID)
		}
	}
	next.Waves = slices.DeleteFunc(next.Waves, func(wave statev1alpha1.NodeChangeWave) bool {
		again := wave.Overdue && (retried.Has(wave.RevisionSet) || raised.overlaps(wave.Configs))
		if again {
			retrying = retrying.Union(sets.KeySet(wave.Nodes))
		}
		return again
	})
	for _, trial := range next.Trials {
		if retried.Has(trial.RevisionSet) {
			retrying.Insert(trial.Failed...)
		}
	}
	next.Trials = slices.DeleteFunc(next.Trials, func(trial statev1alpha1.Trial) bool { return retried.Has(trial.RevisionSet) })
	next.Unanswered = slices.DeleteFunc(next.Unanswered, func(slot statev1alpha1.UnansweredSlot) bool { return retried.Has(slot.RevisionSet) })
	next.Retrying = sets.List(retrying)
	return p.withNodeChanges(next)
}

// forgetSettled drops the records that concern no waiting node any more.
func forgetSettled(p *plan) *plan {
	old := p.nodeChanges
	if len(old.Trials)+len(old.Unanswered)+len(old.Retrying)+len(old.Disruptive) == 0 {
		return p
	}
	// Nodes without an agent count too, so that a halt outlasts the replacement of its nodes.
	e, wanted := p.evidence(), sets.New[statev1alpha1.RevisionSet]()
	for _, node := range p.nodes {
		if set := p.revisionSet(node); p.isWaiting(node) || e.inSlot.Has(node.ID) || node.report == nil && set != noRevisions {
			wanted.Insert(set)
		}
	}
	next := old.DeepCopy()
	next.Trials = slices.DeleteFunc(next.Trials, func(trial statev1alpha1.Trial) bool {
		return !wanted.Has(trial.RevisionSet) || !trial.Halted && !trial.Succeeded && e.proved(trial.RevisionSet)
	})
	next.Disruptive = slices.DeleteFunc(next.Disruptive, func(change statev1alpha1.DisruptiveChange) bool { return !wanted.Has(change.RevisionSet) })
	next.Retrying = slices.DeleteFunc(next.Retrying, func(id statev1alpha1.NodeID) bool { return p.byID[id] == nil || !p.isWaiting(p.byID[id]) })
	next.Unanswered = slices.DeleteFunc(next.Unanswered, func(slot statev1alpha1.UnansweredSlot) bool {
		node := p.byID[slot.Node]
		if node == nil || node.Ready || !p.isWaiting(node) || p.revisionSet(node) != slot.RevisionSet {
			return true
		}
		return node.report.LastTransitionTime != nil && node.report.LastTransitionTime.After(slot.Since.Time)
	})
	return p.withNodeChanges(next)
}
