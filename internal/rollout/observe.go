package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// maxListed bounds the failures and conflicts that a release or a status describes.
const maxListed = 20

// Successes are written in batches, so that writes grow with waves and not with
// nodes: once half of the slots have one, or the oldest has waited this long.
const (
	batchDelay        = time.Second
	batchDelayPerSlot = 10 * time.Millisecond
	// From largeWave slots, half is not enough if no other node waits for a slot.
	largeWave = 100
)

// hashPrefix is how much of a node's hash its slot records.
const hashPrefix = 6

// maxClockSkew is how far ahead of this leader's clock a stored time may be.
const maxClockSkew = 2 * time.Second

// overdueRecheck is the time between two looks at an overdue agent. No event follows its heartbeat.
const overdueRecheck = 2 * time.Second

// slotState is what has become of a slot.
type slotState int

const (
	slotOpen      slotState = iota
	slotSoaking             // the node succeeded, and must now stay healthy
	slotSucceeded           // the node is done
	slotFailed
	slotAbandoned // the node was deleted, or has nothing left to try
	slotSuspended // the node waits for a permit, or is down for one
	slotResumed   // that is over, and the agent has yet to answer
)

// staysOpen reports whether the slot only moves to another wave.
func (s slotState) staysOpen() bool {
	return s == slotSoaking || s == slotSuspended || s == slotResumed
}

// successor returns the empty wave that takes the slots which move on in that state.
func successor(wave statev1alpha1.Wave, state slotState, s *settings, now *clock) statev1alpha1.Wave {
	wave.Nodes, wave.RevisionSets = nil, nil
	wave.Succeeded, wave.Suspended = state == slotSoaking, state == slotSuspended
	if state == slotSoaking {
		now.start(&wave, s.soakOf(&wave))
	}
	if state == slotResumed {
		now.start(&wave, s.timeout)
	}
	if state == slotFailed {
		wave.Since = now.stamp()
	}
	return wave
}

// slotMove is the move of slots from a wave to a successor.
type slotMove struct {
	from  int
	state slotState
}

type slotChange struct {
	wave    int
	id      statev1alpha1.NodeID
	state   slotState
	failure statev1alpha1.NodeFailure
}

// observe is the second phase. It closes slots from what the nodes report, and
// fails the rollouts that have too many failures.
func observe(p *plan, now *clock) *plan {
	for _, r := range p.rollouts {
		if slices.ContainsFunc(r.Waves, now.isFromTheFuture) {
			p, r = p.replace(r, restartFutureWaves(r, now))
		}
		if changes := slotChanges(p, r, now); len(changes) > 0 {
			p, r = p.replace(r, closeSlots(p, r, changes, now))
		}
		if r.Phase == statev1alpha1.RolloutAdvancing && !r.restores && hasTooManyFailures(p, r) {
			p = fail(p, r)
		}
	}
	return p
}

// hasTooManyFailures checks maxFailures for the current stage and for the whole rollout.
func hasTooManyFailures(p *plan, r *rolloutState) bool {
	return progressOf(&r.Rollout).failed > r.settings.maxFailures || len(r.Failed) > p.strictest(r.configs, int(r.Affected)).maxFailures
}

// isFromTheFuture reports whether a leader with a wrong clock stamped the wave.
func (c *clock) isFromTheFuture(wave statev1alpha1.Wave) bool {
	return wave.Since.After(c.now.Add(maxClockSkew))
}

// restartFutureWaves stamps such waves again. Otherwise their timeouts and soaks
// would not start until the real time got there.
func restartFutureWaves(r *rolloutState, now *clock) statev1alpha1.Rollout {
	next := r.draft()
	for i := range next.Waves {
		if now.isFromTheFuture(next.Waves[i]) {
			now.start(&next.Waves[i], r.settings.timeout)
		}
	}
	return next
}

// slotChanges returns the slots whose state has changed, or nil while they are
// only successes that can wait for a larger batch.
func slotChanges(p *plan, r *rolloutState, now *clock) []slotChange {
	var changes batch
	for i := range r.Waves {
		wave := &r.Waves[i]
		for _, id := range slices.Sorted(maps.Keys(wave.Nodes)) {
			state, failure := observeRolloutSlot(p, r, wave, id, now)
			changes.add(p, wave, slotChange{i, id, state, failure})
		}
	}
	slots := len(r.index.attempts)
	// Closing a slot sends its node an event, which would compete with the others' reports.
	changes.waitForAll = slots >= largeWave && int(r.Succeeded)+len(r.Failed)+slots >= int(r.Affected) &&
		!slices.ContainsFunc(changes.changes, func(c slotChange) bool { return c.state == slotSuspended })
	return changes.take(slots, now)
}

// batch collects the slots that have changed.
type batch struct {
	changes []slotChange
	urgent  bool
	// waitForAll is set if half of the slots are not enough.
	waitForAll bool
	// oldest is the time of the oldest success.
	oldest time.Time
}

func (b *batch) add(p *plan, wave *statev1alpha1.Wave, change slotChange) {
	if change.state == slotOpen {
		return
	}
	b.changes = append(b.changes, change)
	if change.state == slotFailed || change.state == slotAbandoned || change.state == slotResumed || wave.Succeeded || p.byID[change.id].report == nil {
		b.urgent = true
	} else if at := p.byID[change.id].report.LastTransitionTime; at != nil && (b.oldest.IsZero() || at.Time.Before(b.oldest)) {
		b.oldest = at.Time
	}
}

// take returns the changes if they are worth a write, out of that many slots.
func (b *batch) take(slots int, now *clock) []slotChange {
	if b.oldest.IsZero() || b.oldest.After(now.now) {
		b.oldest = now.now
	}
	enough := 2*len(b.changes) >= slots && (!b.waitForAll || len(b.changes) >= slots)
	if len(b.changes) == 0 || b.urgent || enough || now.due(b.oldest.Add(batchDelayFor(slots))) {
		return b.changes
	}
	return nil
}

func batchDelayFor(slots int) time.Duration {
	return batchDelay + time.Duration(slots)*batchDelayPerSlot
}

func observeRolloutSlot(p *plan, r *rolloutState, wave *statev1alpha1.Wave, id statev1alpha1.NodeID, now *clock) (slotState, statev1alpha1.NodeFailure) {
	node := p.byID[id]
	if node == nil || !wave.Inherited && !r.index.reached(node.Node) || p.gradual() && wave.RevisionSets[id] != p.revisionSet(node) {
		return slotAbandoned, statev1alpha1.NodeFailure{} // it was deleted, or a relabel took it to another stage or revision set
	}
	affected := func() bool { return r.restores || len(r.Returning) > 0 || p.isNew(r, node) }
	state, failure := observeSlot(p, &r.settings, wave, node, affected, now)
	if failure.Reason == configv1alpha1.ReasonNodeTimeout && wave.NotReady && !node.Ready && progressOf(&r.Rollout).succeeded > 0 {
		state = slotAbandoned // it was down before its turn, and others have proved the target
	}
	return state, failure
}

// observeSlot returns what has become of the node's slot. affected reports whether
// the change still concerns the node.
func observeSlot(
	p *plan, s *settings, wave *statev1alpha1.Wave, node *nodeState, affected func() bool, now *clock,
) (slotState, statev1alpha1.NodeFailure) {
	var none statev1alpha1.NodeFailure
	fails := func(reason, message string) (slotState, statev1alpha1.NodeFailure) {
		return slotFailed, statev1alpha1.NodeFailure{NodeName: node.Facts.Name, Reason: reason, Message: message, Time: now.second()}
	}
	result := answerTo(p, wave, node)
	if result != "" && !strings.HasPrefix(node.report.ObservedHash, wave.Nodes[node.ID]) && !affected() {
		return slotAbandoned, none // the change no longer affects it, so its report proves nothing
	}
	suspend := func() (slotState, statev1alpha1.NodeFailure) {
		if wave.Suspended || wave.Succeeded {
			return slotOpen, none
		}
		return slotSuspended, none
	}
	soak := s.soakOf(wave)
	switch {
	case result == nodeconfigv1alpha1.ResultFailed:
		return slotFailed, node.reportedFailure()
	case result == nodeconfigv1alpha1.ResultApplied && soak == 0 && !wave.Suspended:
		return slotSucceeded, none
	case node.inMaintenance:
		return suspend() // a soak is with the workloads back
	case !node.Ready && !wave.NotReady:
		return fails(node.notReadyFailure())
	case wave.Succeeded && soak > 0 && node.agentOverdue:
		// A soak can be shorter than the wait for a lost agent, so it lasts until that is decided.
		now.due(now.now.Add(overdueRecheck))
	case wave.Succeeded && (soak == 0 || now.elapsed(wave, soak)):
		return slotSucceeded, none
	case wave.Succeeded:
	case result == nodeconfigv1alpha1.ResultApplied && soak == 0:
		return slotSucceeded, none
	case result == nodeconfigv1alpha1.ResultApplied:
		return slotSoaking, none
	case p.usesPermit(node) && node.inPhase(statev1alpha1.PermitApplying):
		if timeout := p.permitTimeout(node, s); now.elapsedSince(node.lastStart(), timeout) && now.elapsed(wave, timeout) {
			return fails(configv1alpha1.ReasonNodeTimeout, fmt.Sprintf("the agent did not report within %s of its permit", timeout))
		}
	case p.need(node) != nil || p.usesPermit(node):
		return suspend()
	case p.hash(node) == "":
		return slotAbandoned, none // after a change to the node it is served no hash, so it has nothing to answer
	case wave.Suspended:
		return slotResumed, none
	case now.elapsed(wave, s.timeout):
		return fails(configv1alpha1.ReasonNodeTimeout, fmt.Sprintf("the agent did not report within %s", s.timeout))
	}
	return slotOpen, none
}

// answerTo returns the result with which the node has answered its slot in the wave, if any.
// A node's labels may change its hash while it holds the slot. A report on either hash
// answers the attempt, but only the first can undo a success.
func answerTo(p *plan, wave *statev1alpha1.Wave, node *nodeState) nodeconfigv1alpha1.Result {
	report, given := node.report, wave.Nodes[node.ID]
	switch {
	case report == nil || report.ObservedAttemptID != wave.AttemptID:
		return ""
	case report.Needs != nil && !report.Needs.Restore && strings.HasPrefix(report.Needs.Hash, given) && report.Needs.Hash != node.applied():
		return "" // the result is about an earlier config
	case strings.HasPrefix(report.ObservedHash, given) || !wave.Succeeded && (report.ObservedHash == p.hash(node) || node.failing()):
		return report.Result
	}
	return ""
}

// closeSlots returns the rollout with the changes recorded.
func closeSlots(p *plan, r *rolloutState, changes []slotChange, now *clock) statev1alpha1.Rollout {
	next := r.draft()
	stage := currentStage(&next)
	moved := map[slotMove]int{} // the index of each successor
	for _, change := range changes {
		wave, node := next.Waves[change.wave], p.byID[change.id]
		hash, set := takeSlot(&wave, change.id)
		// A relabel to a later stage would take a node out from behind the watermark.
		mayFallBack := node != nil && (!r.index.passed(node.Node) || r.hasLaterStage())
		if mayFallBack && !wave.Inherited && !change.state.staysOpen() && r.index.reached(node.Node) {
			next.Ahead = append(next.Ahead, change.id)
		}
		switch {
		case change.state.staysOpen():
			move := slotMove{change.wave, change.state}
			if _, ok := moved[move]; !ok {
				moved[move], next.Waves = len(next.Waves), append(next.Waves, successor(wave, change.state, &r.settings, now))
			}
			putSlot(&next.Waves[moved[move]], change.id, hash, set)
		case change.state == slotSucceeded && !wave.Inherited:
			next.Succeeded++
			stage.Succeeded++
			next.Removed = next.Removed || set == noRevisions
		case change.state == slotFailed && wave.Inherited && r.Phase == statev1alpha1.RolloutAdvancing && !isTarget(p, r, node, hash):
			next.Recovering = append(next.Recovering, change.id) // it failed an earlier target, not this one
		case change.state == slotFailed && !slices.Contains(next.Failed, change.id):
			next.Failed = append(next.Failed, change.id)
			stage.Failed++
			if len(next.Failures) < maxListed {
				change.failure.DuringRollback = r.Phase == statev1alpha1.RolloutRollingBack && !wave.Inherited
				next.Failures = append(next.Failures, change.failure)
			}
		}
	}
	next.Waves = withoutEmpty(next.Waves)
	return next
}

// isTarget reports whether the hash of an inherited slot is what the rollout would give the node too.
func isTarget(p *plan, r *rolloutState, node *nodeState, hash string) bool {
	return strings.HasPrefix(p.hash(node, r.index.target), hash) && p.isNew(r, node)
}

// putSlot adds a slot to the wave. set is empty where the wave records none.
func putSlot(wave *statev1alpha1.Wave, id statev1alpha1.NodeID, hash string, set statev1alpha1.RevisionSet) {
	if wave.Nodes == nil {
		wave.Nodes = map[statev1alpha1.NodeID]string{}
	}
	wave.Nodes[id] = hash[:min(len(hash), hashPrefix)]
	if set != "" {
		if wave.RevisionSets == nil {
			wave.RevisionSets = map[statev1alpha1.NodeID]statev1alpha1.RevisionSet{}
		}
		wave.RevisionSets[id] = set
	}
}

// takeSlot removes a slot from the wave, and returns what putSlot was given.
func takeSlot(wave *statev1alpha1.Wave, id statev1alpha1.NodeID) (hash string, set statev1alpha1.RevisionSet) {
	hash, set = wave.Nodes[id], wave.RevisionSets[id]
	delete(wave.Nodes, id)
	delete(wave.RevisionSets, id)
	return hash, set
}

func withoutEmpty(waves []statev1alpha1.Wave) []statev1alpha1.Wave {
	return slices.DeleteFunc(waves, func(wave statev1alpha1.Wave) bool { return len(wave.Nodes) == 0 })
}

// dropAnsweredSilence forgets the tolerated failures of nodes that have since reported or left.
func dropAnsweredSilence(p *plan) *plan {
	var silent []statev1alpha1.NodeFailure
	seen := map[string]bool{}
	for _, failure := range p.silent {
		node := p.named(failure.NodeName)
		if node != nil && node.report != nil && node.report.ObservedHash != p.hash(node) && !seen[failure.NodeName] && len(silent) < maxListed {
			silent = append(silent, failure)
		}
		seen[failure.NodeName] = true
	}
	if len(silent) == len(p.silent) {
		return p
	}
	return p.with(func(next *release) { next.silent = silent })
}
