package state

import "encoding/json"

// ComponentFile is the name of the file that holds a Component.
const ComponentFile = "state.json"

// Component is what the agent knows about one component on this node. It is
// saved whole, so its fields always agree with each other.
type Component struct {
	// LastGood is the last config that was applied and passed its checks.
	LastGood Snapshot `json:"lastGood,omitzero"`
	// BootID is the boot in which LastGood was last applied, and Handler is the
	// fingerprint of the handler's settings at that time.
	BootID  string `json:"bootID,omitempty"`
	Handler string `json:"handler,omitempty"`
	// Kind is the kind of the handler, such as file. The first release did not store it.
	Kind string `json:"kind,omitempty"`
	// Fallback is the last good config from before LastGood. It is kept while a
	// rollout waits on LastGood, which can still fail.
	Fallback *Snapshot `json:"fallback,omitempty"`

	// Pending is saved before a change and cleared after it, so it is found at
	// start only if the agent died in between.
	Pending *Attempt `json:"pending,omitempty"`
	// PartiallyApplied is a config that failed and may have left changes on the node.
	PartiallyApplied *Snapshot `json:"stray,omitempty"`
	// PartiallyAppliedKept is set when PartiallyApplied was deliberately not undone.
	PartiallyAppliedKept bool `json:"strayKept,omitempty"`
	// RestoreError says why LastGood could not be restored.
	RestoreError string `json:"restoreError,omitempty"`

	// Outcome is the latest result. It stays here whether or not it was delivered.
	Outcome      Outcome         `json:"outcome,omitzero"`
	Details      json.RawMessage `json:"details,omitempty"`
	DetailsError string          `json:"detailsError,omitempty"`
	// Note says what the handler could not keep or put back.
	Note string `json:"note,omitempty"`

	// Drift is the result of the latest comparison, if Compared is set.
	Drift    []Difference `json:"drift,omitempty"`
	Compared bool         `json:"compared,omitempty"`
	// Repairs counts the differences that the agent has corrected.
	Repairs int64 `json:"repairs,omitempty"`
}

// Difference is an entry of a report's drift.
type Difference struct {
	Resource string `json:"resource"`
	Message  string `json:"message,omitempty"`
	Diff     string `json:"diff,omitempty"`
}

// Snapshot is one config. Its zero value means that the node has had no config.
type Snapshot struct {
	Hash string `json:"hash,omitempty"`
	// Config is nil for a component that is Absent.
	Config json.RawMessage `json:"config,omitempty"`
	// SecretIDs and Secrets have, by name, the ID and the value of each secret. The
	// values are stored so that a restore needs no API.
	SecretIDs map[string]string `json:"secretIDs,omitempty"`
	Secrets   map[string][]byte `json:"secrets,omitempty"`
	// PreexistingFailures names the checks that failed before this config was applied, and
	// have not passed since.
	PreexistingFailures []string `json:"excused,omitempty"`
}

// Present reports whether there is a config to apply.
func (s Snapshot) Present() bool { return s.Config != nil }

// Attempt is a config to apply, and the rollout's attempt that asks for it.
type Attempt struct {
	Snapshot
	AttemptID string `json:"attemptID,omitempty"`
}

// Outcome is how an attempt ended. It is a failure if it has a Reason.
type Outcome struct {
	Hash      string `json:"hash"`
	AttemptID string `json:"attemptID,omitempty"`
	BootID    string `json:"bootID,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Summary   string `json:"summary,omitempty"`
	Detail    string `json:"detail,omitempty"`
}
