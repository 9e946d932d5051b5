package rollout

import (
	"fmt"
	"slices"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

const (
	agentWasLost   = "the agent stopped sending heartbeats while the node held a slot"
	turnedNotReady = "the Node turned NotReady while it held a slot"
	timersStopped  = "the timers have stopped, because reports cannot be stored: "
)

// rolloutView is what status says about a rollout, worked out once for all of its configs.
type rolloutView struct {
	*rolloutState
	// wait says what an unfinished rollout waits for: a gate, its turn, or its nodes.
	wait        wait
	notRestored nodeSet
}

func newRolloutView(p *plan, r *rolloutState, stopped *wait) *rolloutView {
	view := &rolloutView{rolloutState: r}
	switch {
	case stopped != nil:
		view.wait = *stopped
	case r.unfinished():
		view.wait = waitForNodes(p, r)
	case r.Phase == statev1alpha1.RolloutRolledBack:
		view.notRestored = notRestored(p, r)
	}
	return view
}

// describeUnfinished returns nil for a rollout that has ended.
func (r *rolloutView) describeUnfinished() *Unfinished {
	switch {
	case !r.unfinished():
		return nil
	case r.wait.hold != nil:
		return &Unfinished{StartedAt: r.StartedAt, WaitsFor: r.wait.hold.reason}
	}
	return &Unfinished{StartedAt: r.StartedAt, WaitsFor: r.wait.reason}
}

// waitForNodes describes a rollout that only waits for the nodes that hold its slots.
func waitForNodes(p *plan, r *rolloutState) wait {
	var silent, soaking, permits nodeSet
	var soak time.Duration
	canary := false
	for i, wave := range r.Waves {
		canary = canary || wave.Canary && !wave.Inherited
		for id := range wave.Nodes {
			switch node := p.byID[id]; {
			case node == nil:
			case node.inMaintenance || p.usesPermit(node) || p.waitsForPermit(&r.Waves[i], node):
				permits.add(node.index)
			case wave.Succeeded || node.report != nil && node.report.ObservedAttemptID == wave.AttemptID:
				soaking.add(node.index)
				soak = r.settings.soakOf(&r.Waves[i])
			default:
				silent.add(node.index)
			}
		}
	}
	w := wait{reason: configv1alpha1.ReasonRollingOut}
	switch {
	case len(r.Waves) == 0 && waitsForAgent(p, r):
		w.reason, w.message = configv1alpha1.ReasonWaitingForAgent, "waiting for an agent: no node has tried the change, and none of the affected nodes has an agent any more"
	case len(r.Waves) == 0 && len(r.Deferred) > 0 && p.nodeChangeSlots(r.configs) == 0:
		w.reason, w.message = configv1alpha1.ReasonWaitingForPermit, "waiting for a node that can get a permit"
	case len(r.Waves) == 0:
		w.reason, w.message = configv1alpha1.ReasonWaitingForSlot, "waiting for nodes that are changing outside the rollout to free their slots"
	case p.reportError != "":
		w.message = timersStopped + p.reportError
	case permits.len() > 0:
		w.message = waitForPermits(p, permits).message
	case silent.len() > 0:
		w.message = fmt.Sprintf("waiting for %s to report", p.describeNodes(silent))
	case soak > 0:
		w.message = fmt.Sprintf("waiting for %s to stay healthy for %s", p.describeNodes(soaking), soak)
	default:
		// Their reports are about something other than what they were given.
		w.message = fmt.Sprintf("waiting for %s to report", p.describeNodes(soaking))
	}
	if canary {
		w.reason, w.message = configv1alpha1.ReasonCanary, "canary: "+w.message
	}
	if len(r.Stages) > 0 {
		w.message += ", in " + describeStage(currentStage(&r.Rollout))
	}
	return w
}

// notRestored returns the nodes of a finished rollback whose agents do not
// report that they run the stable revisions.
func notRestored(p *plan, r *rolloutState) nodeSet {
	return p.nodesWhere(func(node *nodeState) bool {
		if node.report == nil || node.report.Result == "" || !r.affected.has(node.classIndex) {
			return false
		}
		stable, target := p.hash(node), p.hash(node, r.index.target)
		stillRunsTarget := node.applied() == target && stable != target
		return stillRunsTarget || node.failing() && (node.applied() != stable || node.report.ObservedHash == stable)
	})
}

func (s *Status) set(state State, reason, format string, args ...any) {
	s.State, s.Reason, s.Message = state, reason, fmt.Sprintf(format, args...)
}

func (s *Status) setHold(h *hold) {
	s.State, s.Reason, s.Message, s.Summary = Held, h.reason, h.message, h.summary
}

func (s *Status) setAdvancing(config string, r *rolloutView) {
	s.RolloutID, s.Stage, s.WaitingUntil = r.ID, currentStage(&r.Rollout).Spec.Name, r.wait.until
	if r.wait.hold != nil {
		s.setHold(r.wait.hold)
		return
	}
	s.set(Reconciling, r.wait.reason, "%s", r.wait.message)
	if r.Target[config] == "" {
		s.Message = "withdrawing: " + s.Message
	}
	if len(r.configs) > 1 {
		others := slices.Clone(r.configs[:min(len(r.configs), namesShown+2)])
		s.Message += "; goes together with " + shortList(slices.DeleteFunc(others, func(other string) bool { return other == config }))
	}
}

func (s *Status) setFailed(p *plan, r *rolloutView) {
	const remedy = "edit the config, or raise spec.rollout.attempt to try again"
	cause := "failed"
	if len(r.Failures) > 0 {
		cause = fmt.Sprintf("failed on %s (%s)", r.Failures[0].NodeName, r.Failures[0].Reason)
	}
	if len(r.Failed) > 1 {
		cause += fmt.Sprintf(" and %d more", len(r.Failed)-1)
	}
	switch {
	case r.Phase == statev1alpha1.RolloutRollingBack:
		s.set(Failed, configv1alpha1.ReasonRollingBack, "%s; rolling back: %s", cause, r.wait.message)
	case r.Phase == statev1alpha1.RolloutHalted:
		s.set(Failed, configv1alpha1.ReasonHalted, "%s and halted; %s", cause, remedy)
	case r.notRestored.len() > 0:
		s.set(Failed, configv1alpha1.ReasonRolledBack, "%s and rolled back, but not restored on %s; %s", cause, p.describeNodes(r.notRestored), remedy)
	default:
		s.set(Failed, configv1alpha1.ReasonRolledBack, "%s and rolled back; %s", cause, remedy)
	}
}

// setRolledOut describes a config whose current spec is stable. The counts must be set.
func (s *Status) setRolledOut(p *plan, selected *selection, changes *nodeChangeView) {
	switch {
	case changes.byWait[halted].len() > 0:
		s.set(Failed, configv1alpha1.ReasonNodeChangeHalted, "%s", changes.describeHalt(p))
	case changes.moving():
		w := changes.describeWait(p)
		s.set(Reconciling, w.reason, "%s", w.message)
		s.WaitingUntil = w.until
	case selected.firstBlocked != nil:
		where := p.describeNodes(selected.blocked)
		s.set(Degraded, configv1alpha1.ReasonNodesBlocked, "blocked on %s: %s", where, selected.firstBlocked.Message)
		s.Summary = fmt.Sprintf("blocked on %s: %s", where, selected.firstBlocked.Summary)
	case selected.failing.len()+changes.failing.len()+changes.byWait[behindFailures].len() > 0:
		s.set(Degraded, configv1alpha1.ReasonNodesFailing, "%s", changes.describeFailures(p, selected.failing))
	case s.Nodes.Selected == 0:
		s.set(Ready, configv1alpha1.ReasonNoNodesSelected, "selects no node")
	case s.Nodes.Unreported == s.Nodes.Selected:
		s.set(Ready, configv1alpha1.ReasonNoAgents, "served, but no selected node has an agent for %s", p.component)
	case changes.byWait[notReady].len() > 0:
		s.set(Ready, configv1alpha1.ReasonRolledOut, "rolled out, but waiting for %s to be Ready", p.describeNodes(changes.byWait[notReady]))
	case s.Nodes.Failed > 0:
		s.set(Ready, configv1alpha1.ReasonRolledOut, "rolled out, but %d of the nodes never reported; see status.failures", s.Nodes.Failed)
	default:
		s.set(Ready, configv1alpha1.ReasonRolledOut, "rolled out")
	}
}
