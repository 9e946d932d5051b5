package nodestate

import (
	"cmp"
	"slices"
	"strings"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// State is the state of one component on one node.
type State string

// A component has the first of these states that applies.
const (
	// Lost means that the agent's heartbeats have stopped, so its report may be out of date.
	Lost State = "Lost"
	// Blocked means that the component cannot be rendered for the node.
	Blocked State = "Blocked"
	// Failed means that the agent reports a failure.
	Failed State = "Failed"
	// NotSelected means that the node does not have the component and is not about to get it.
	NotSelected State = "NotSelected"
	// NoAgent means that no agent has registered for the component.
	NoAgent State = "NoAgent"
	// Pending means that a change is on its way, from the agent or from a rollout, or waits for a slot or a permit.
	Pending State = "Pending"
	// InStep means that the node runs what it should.
	InStep State = "InStep"
)

// bySeverity has the most severe state first.
var bySeverity = []State{Lost, Blocked, Failed, Pending, NoAgent, InStep, NotSelected}

// Worse returns the more severe of two states. A node's state is the worst of its components'.
func Worse(a, b State) State {
	return bySeverity[min(slices.Index(bySeverity, a), slices.Index(bySeverity, b))]
}

// Component is everything that the state of one component on one node depends on.
type Component struct {
	// Served is the entry of the node's NodeConfig. It has only a name if the
	// component is not listed there. Its config is not needed.
	Served nodeconfigv1alpha1.Component
	// Report is nil if no agent has registered.
	Report *nodeconfigv1alpha1.ComponentStatus
	// BootID is the Node's current boot, if it is known.
	BootID string
	// Awaited is true if an unfinished rollout has not changed the node yet.
	Awaited bool
}

// Of returns the component's state. It also returns the cause, as a sentence for
// a person, if there is more to say than the state.
func Of(c Component) (state State, cause string) {
	state, why := c.classify()
	switch {
	case state == Lost:
		cause = LostText(c.Report)
	case state == Blocked:
		cause = c.Served.Message
	case state == Failed:
		cause = "the agent reports " + FailureText(c.Report.Reason, c.Report.Message)
	case state == NoAgent:
		cause = "no agent has registered for " + c.Served.Name + " on this node"
	case why == awaitsSlot:
		cause = c.Served.Message
	case why == awaitsPermit || why == usesPermit:
		cause = c.describePermit(why)
	case why == notRemoved:
		cause = "the agent has not yet reported that it removed the config"
	case why == notApplied:
		cause = "the agent has not yet reported on this config"
	case why == notAppliedInThisBoot:
		cause = "the agent has not reported since the node rebooted"
	case why == attemptNotAnswered:
		cause = "the agent has not yet answered the rollout's attempt " + c.Served.AttemptID
	}
	return state, cause
}

// State returns what Of does, without the cost of the cause.
func (c Component) State() State {
	state, _ := c.classify()
	return state
}

// pendingCause says why a component is Pending. It is zero in other states.
type pendingCause int

const (
	notRemoved pendingCause = iota + 1
	notApplied
	notAppliedInThisBoot
	attemptNotAnswered
	awaitsRollout
	awaitsSlot
	awaitsPermit
	usesPermit
)

func (c Component) classify() (State, pendingCause) {
	served, report := &c.Served, c.Report
	present := served.State == nodeconfigv1alpha1.ComponentPresent
	removing := served.State == nodeconfigv1alpha1.ComponentAbsent && report != nil &&
		cmp.Or(report.AppliedHash, report.ObservedHash, render.AbsentHash) != render.AbsentHash
	// Without an agent, there is no sign that the node has anything to remove.
	waiting := IsWaiting(served) && (report != nil || served.PendingHash != render.AbsentHash)
	switch {
	case IsLost(report):
		return Lost, 0
	case served.State == nodeconfigv1alpha1.ComponentBlocked && !IsWaiting(served):
		return Blocked, 0
	case IsFailure(report):
		return Failed, 0
	case served.Permit != nil && (report == nil || report.ObservedPermitID != served.Permit.ID):
		return Pending, usesPermit
	case report != nil && report.Needs != nil && served.State != "" && !waiting:
		return Pending, awaitsPermit
	case !present && !removing && !waiting && !c.Awaited:
		return NotSelected, 0
	case report == nil:
		return NoAgent, 0
	case waiting:
		return Pending, awaitsSlot
	case removing:
		return Pending, notRemoved
	case present && (report.Result != nodeconfigv1alpha1.ResultApplied || report.ObservedHash != served.Hash):
		return Pending, notApplied
	case present && report.BootID != "" && c.BootID != "" && report.BootID != c.BootID:
		return Pending, notAppliedInThisBoot
	case served.AttemptID != "" && report.ObservedAttemptID != served.AttemptID:
		return Pending, attemptNotAnswered
	case c.Awaited:
		return Pending, awaitsRollout
	}
	return InStep, 0
}

func (c Component) describePermit(why pendingCause) string {
	if why == usesPermit {
		return "drained; the agent has a permit, and has not reported yet"
	}
	return "waiting for a permit to " + strings.ToLower(string(c.Report.Needs.Disruption)) + " the node; see kubectl nodeconfig maintenance"
}

// IsFailure reports whether the report, which may be nil, says that the agent failed.
func IsFailure(report *nodeconfigv1alpha1.ComponentStatus) bool {
	return report != nil && report.Result == nodeconfigv1alpha1.ResultFailed
}

// FailureText joins the reason and the message of a failure. Either may be empty.
func FailureText(reason, message string) string {
	reason = cmp.Or(reason, "a failure")
	if message == "" {
		return reason
	}
	return reason + ": " + message
}
