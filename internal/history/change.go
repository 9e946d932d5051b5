package history

import (
	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Result is an agent's result, or the reason why there is none.
type Result string

// The results of a State.
const (
	Applied = Result(nodeconfigv1alpha1.ResultApplied)
	Failed  = Result(nodeconfigv1alpha1.ResultFailed)
	// Unreported means that the agent's report was removed.
	Unreported  Result = "Unreported"
	NodeDeleted Result = "NodeDeleted"
)

// State is what the history keeps of a report. It leaves out every free text,
// which could quote a secret.
type State struct {
	Result Result
	Reason string
	// Hash is the config that the result is about.
	Hash string
	// Running is the config that the node runs, or "" if the agent names none.
	Running string
}

func (s State) reported() bool { return s.Result == Applied || s.Result == Failed }

// stateOf takes nil for no report.
func stateOf(report *nodeconfigv1alpha1.ComponentStatus) State {
	if report == nil || report.Result == "" {
		return State{Result: Unreported}
	}
	state := State{Result: Result(report.Result), Reason: report.Reason, Hash: report.ObservedHash, Running: report.AppliedHash}
	if state.Result == Applied && state.Running == "" {
		state.Running = state.Hash
	}
	return state
}

// Change is the start of a new state of one component on one node.
type Change struct {
	Node, Component string
	// UID is the start of the Node's UID.
	UID string
	State
	// Revisions are behind Hash, and RunningRevisions behind Running. Each is nil if
	// there are none, or if they are not known.
	Revisions, RunningRevisions []string
	Since                       int64
	// Count is that of the report's ChangeLog. Serial numbers the recorded changes of the
	// component on this Node, so that a reader notices a lost record.
	Count, Serial int64
	// GapFrom is 0 unless states before this one may be missing. They began no earlier.
	GapFrom int64
}

// revisionsOf returns the revisions behind one of the change's hashes, or nil.
func (c *Change) revisionsOf(hash string) []string {
	switch hash {
	case c.Running:
		return c.RunningRevisions
	case c.Hash:
		return c.Revisions
	}
	return nil
}

// shortUID is enough to tell apart the Nodes of one name.
func shortUID(uid types.UID) string { return string(uid[:min(len(uid), 8)]) }
