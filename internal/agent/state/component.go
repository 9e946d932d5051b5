package state

import (
	"encoding/json"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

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

	// Needs is the permit that the report asks for. RestoreNeeds is the one that
	// undoing a config that failed in its soak waits for.
	Needs        *v1alpha1.Need `json:"needs,omitempty"`
	RestoreNeeds *v1alpha1.Need `json:"restoreNeeds,omitempty"`
	// Permit is the latest one that the agent has taken or declined. FinishedPermit
	// is the ID of the latest one that it is done with.
	Permit         Permit `json:"permit,omitzero"`
	FinishedPermit string `json:"finishedPermit,omitempty"`
	// Abandoned is set until the node runs a good config again.
	Abandoned Abandoned `json:"abandoned,omitzero"`
	// FailedDisruptive has the latest configs that have failed under a permit.
	FailedDisruptive []Outcome `json:"failedDisruptive,omitempty"`
}

// Abandoned is a restore that kept failing until its permit was returned. It holds for one boot.
type Abandoned struct {
	BootID string `json:"bootID"`
	// RebootOwed is set if that boot began with the config that failed.
	RebootOwed bool `json:"rebootOwed,omitempty"`
}

// Permit is a permit, and how far the work under it has come. With it, that work needs no API.
type Permit struct {
	ID   string `json:"id,omitempty"`
	Open bool   `json:"open,omitempty"`
	// Reboots is set if the change needs a reboot. BootID is the boot in which it began.
	Reboots bool   `json:"reboots,omitempty"`
	BootID  string `json:"bootID,omitempty"`
	// RebootFrom is the boot that must end before the work goes on, and RebootTries is
	// how often the agent has set out to end it.
	RebootFrom  string `json:"rebootFrom,omitempty"`
	RebootTries int    `json:"rebootTries,omitempty"`
	// CheckingIn is the boot that the change has rebooted into.
	CheckingIn string `json:"checkingIn,omitempty"`
	// RebootOwed is set if a reboot must follow the restore.
	RebootOwed bool `json:"rebootOwed,omitempty"`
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
	// Disruption is what applying the config took, and so what undoing it takes.
	Disruption v1alpha1.Disruption `json:"disruption,omitempty"`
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
