package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +genclient
// +genclient:nonNamespaced
// +genclient:skipVerbs=create,update,delete,deleteCollection
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// NodeConfig is one node's configuration: the released ClusterConfigs that
// select the node, merged. Every Node has exactly one, with the Node's name and
// labels. It is computed and never stored, so it cannot be created, edited or
// deleted; edit a ClusterConfig instead. Agents report through its status
// subresource.
type NodeConfig struct {
	metav1.TypeMeta `json:",inline"`

	// metadata has the Node's name, labels and creation time, and a UID derived
	// from the Node's. The resourceVersion is opaque and is not a number.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what the node should run. It is read-only.
	// +optional
	Spec NodeConfigSpec `json:"spec"`

	// status is what the node's agents have reported.
	// +optional
	Status NodeConfigStatus `json:"status"`
}

// NodeConfigSpec is what a node should run.
type NodeConfigSpec struct {
	// components has one entry for each component that has been released to this
	// node, sorted by name. An agent does not change a component that is not listed.
	// +optional
	// +listType=map
	// +listMapKey=name
	Components []Component `json:"components,omitempty"`
}

// ComponentState says what an agent should do with a component.
// +enum
type ComponentState string

const (
	// ComponentPresent means that the agent should apply the config.
	ComponentPresent ComponentState = "Present"
	// ComponentAbsent means that the agent should remove what it applied.
	ComponentAbsent ComponentState = "Absent"
	// ComponentBlocked means that the agent should keep what the node runs.
	ComponentBlocked ComponentState = "Blocked"
)

// BlockedReason says why a node is served no config for a component.
// +enum
type BlockedReason string

const (
	// BlockedConflict means that configs disagree and no priority decides.
	BlockedConflict BlockedReason = "Conflict"
	// BlockedInvalid means that an expression failed, or that the result breaks the schema or a limit.
	BlockedInvalid BlockedReason = "Invalid"
	// BlockedRevisionMissing means that a released ConfigRevision has been deleted.
	BlockedRevisionMissing BlockedReason = "RevisionMissing"
	// BlockedWaitingForSlot means that nothing is wrong: the node's config has changed,
	// and a ComponentPolicy makes the node wait for its turn.
	BlockedWaitingForSlot BlockedReason = "WaitingForSlot"
	// BlockedNotReleased means that the component is listed only to carry a permit that
	// its agent has yet to echo.
	BlockedNotReleased BlockedReason = "NotReleased"
	// BlockedRendering appears only in the answer to a status write, which does not wait
	// for a slow config. A get or a watch has the config.
	BlockedRendering BlockedReason = "Rendering"
)

// Component is the merged config of one component on one node.
type Component struct {
	// name is the spec.component of the ClusterConfigs that were merged.
	// +required
	Name string `json:"name"`

	// state says what the agent should do.
	// +required
	State ComponentState `json:"state"`

	// hash identifies the config, and changes only when the config or secrets do. It is
	// opaque. Present and Absent components have one.
	// +optional
	Hash string `json:"hash,omitempty"`

	// pendingHash is the hash that the node will be served once it has a slot. It is
	// set with the reason WaitingForSlot.
	// +optional
	PendingHash string `json:"pendingHash,omitempty"`

	// config is the merged JSON object, at most 1 MiB. Only a Present component
	// has one.
	// +optional
	Config *runtime.RawExtension `json:"config,omitempty"`

	// secrets has a random ID for each name under the configs' spec.secrets. The
	// node's agent gets the value from nodeconfigs/NODE/secrets/ID. A changed value
	// has another ID, and changes the hash. Only a Present component has secrets.
	// +optional
	Secrets map[string]string `json:"secrets,omitempty"`

	// sources are the released configs that select this node, lowest priority
	// first, then by name.
	// +optional
	// +listType=atomic
	Sources []Source `json:"sources,omitempty"`

	// attemptID is set while the node holds a slot. The agent echoes it in
	// status as observedAttemptID; no other report counts for the rollout.
	// +optional
	AttemptID string `json:"attemptID,omitempty"`

	// permit is set once the node has been drained for what the agent's report needs.
	// It stays, whatever the state, until a report echoes its ID.
	// +optional
	Permit *Permit `json:"permit,omitempty"`

	// reason says why the component is Blocked.
	// +optional
	Reason BlockedReason `json:"reason,omitempty"`

	// message names the configs and the path that block the component.
	// +optional
	Message string `json:"message,omitempty"`
}

// Source is a config that contributes to a component.
type Source struct {
	// name is the name of the ClusterConfig.
	// +required
	Name string `json:"name"`

	// revision is the revision of it that this node has been given.
	// +required
	Revision string `json:"revision"`

	// priority is that revision's priority. The higher one wins.
	// +required
	Priority int32 `json:"priority"`
}

// NodeConfigStatus is what a node's agents have reported.
type NodeConfigStatus struct {
	// components has one report for each component that has an agent, at most 32.
	// An agent writes its own entry with server-side apply. An entry with only a
	// name registers the agent, so that rollouts wait for it.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Components []ComponentStatus `json:"components,omitempty" patchStrategy:"merge" patchMergeKey:"name"`

	// conditions are computed, and writes to them are ignored. Ready is true when
	// every Present component has been applied at its hash in the Node's current
	// boot, no component is Blocked or Failed, and no agent is lost. Drifted follows
	// it once a report has the field drift or repairs, and is true while any report
	// lists a difference.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// The server refuses a status past these limits, which keep a node's reports
// within one stored object.
const (
	// MaxReports is how many components can report on one node.
	MaxReports = 32
	// MaxMessageBytes limits a report's message.
	MaxMessageBytes = 1 << 10
	// MaxDetailsBytes limits a report's details, as compact JSON with no needless escapes.
	MaxDetailsBytes = 16 << 10
	// MaxDrift is how many differences a report can list.
	MaxDrift = 20
	// MaxDriftResourceBytes limits the resource of a difference.
	MaxDriftResourceBytes = 512
	// MaxDriftMessageBytes limits the message of a difference.
	MaxDriftMessageBytes = 512
	// MaxDriftDiffBytes limits the diff of a difference.
	MaxDriftDiffBytes = 2 << 10
)

// Result is the outcome of applying a config.
// +enum
type Result string

const (
	// ResultApplied means that the node runs the config and is healthy.
	ResultApplied Result = "Applied"
	// ResultFailed means that applying the config, or a health check, failed.
	ResultFailed Result = "Failed"
)

// ComponentStatus is one agent's report.
type ComponentStatus struct {
	// name is the component that the agent handles, a DNS label.
	// +required
	Name string `json:"name"`

	// observedHash is the hash of the config that result is about. It is required
	// with a result.
	// +optional
	ObservedHash string `json:"observedHash,omitempty"`

	// observedAttemptID repeats the attemptID that result is about.
	// +optional
	ObservedAttemptID string `json:"observedAttemptID,omitempty"`

	// result is the outcome for observedHash. It is empty until there is one.
	// +optional
	Result Result `json:"result,omitempty"`

	// appliedHash is the hash of what the node runs now. After a failure that is
	// the last good config.
	// +optional
	AppliedHash string `json:"appliedHash,omitempty"`

	// reason is a word in CamelCase for the cause of a failure, such as
	// HealthCheckFailed.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message explains the result to a person, in at most 1 KiB.
	// +optional
	Message string `json:"message,omitempty"`

	// bootID is the boot in which the result was produced, as in the Node's
	// status.nodeInfo.bootID. A report without one is valid for every boot.
	// +optional
	BootID string `json:"bootID,omitempty"`

	// details are facts that the agent discovered: any JSON object up to 16 KiB.
	// +optional
	Details *runtime.RawExtension `json:"details,omitempty"`

	// drift lists where the node differs from the config that the agent applied or
	// observes, at most 20 differences. An empty list means that the agent compared
	// and found none; an agent that does not compare leaves the field out. Drift is
	// not a failure: it changes neither the result nor a rollout. If a node's reports
	// would be too large to store, the server leaves out diffs, and then differences.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Drift *[]Difference `json:"drift,omitempty"`

	// repairs is how many differences the agent has corrected on this node.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Repairs int64 `json:"repairs,omitempty"`

	// needs is set while the agent waits for a permit, and has changed nothing. It
	// answers no attempt: the other fields are still about the earlier config.
	// +optional
	Needs *Need `json:"needs,omitempty"`

	// observedPermitID repeats the ID of the latest permit that the agent has finished
	// with, whether it used that permit or not.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ObservedPermitID string `json:"observedPermitID,omitempty"`

	// agentVersion is the version of the program that wrote this entry: up to 128
	// printable ASCII characters without spaces. It is only informational.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	AgentVersion string `json:"agentVersion,omitempty"`

	// heartbeats is true if the agent sends heartbeats for this component. Only such
	// an agent is ever marked lost.
	// +optional
	Heartbeats bool `json:"heartbeats,omitempty"`

	// lostSince is when the server found that the agent's heartbeats had stopped. The
	// other fields are then the agent's last report. The server sets it, and removes
	// it when the agent returns.
	// +optional
	LostSince *metav1.Time `json:"lostSince,omitempty"`

	// lastTransitionTime is when the result, or the hash or attempt that it is
	// about, last changed. The server sets it.
	// +optional
	LastTransitionTime *metav1.Time `json:"lastTransitionTime,omitempty"`

	// reportedBy is the authenticated user who last changed this entry. The server
	// sets it.
	// +optional
	ReportedBy string `json:"reportedBy,omitempty"`
}

// Differences returns the entries of Drift, which is a pointer so that
// ComponentStatus is comparable. It returns nil for a nil report.
func (s *ComponentStatus) Differences() []Difference {
	if s == nil || s.Drift == nil {
		return nil
	}
	return *s.Drift
}

// SetDifferences records the outcome of a comparison. With no differences, Drift
// becomes an empty list, which makes the condition Drifted false. An agent that
// does not compare leaves Drift nil.
func (s *ComponentStatus) SetDifferences(differences []Difference) {
	s.Drift = new(append([]Difference{}, differences...))
}

// Difference is one way in which a node differs from its config.
type Difference struct {
	// resource names what differs, such as file:/etc/motd, in at most 512 bytes.
	// +required
	Resource string `json:"resource"`

	// message says how it differs, in at most 512 bytes.
	// +optional
	Message string `json:"message,omitempty"`

	// diff shows the difference in content as a unified diff, in at most 2 KiB.
	// Everyone who may read the NodeConfig sees it, so it must hold no secret.
	// +optional
	Diff string `json:"diff,omitempty"`
}

// ConditionReady is the type of a NodeConfig's first condition.
const ConditionReady = "Ready"

// Reasons of the Ready condition.
const (
	// ReasonApplied means that every Present component has been applied.
	ReasonApplied = "Applied"
	// ReasonNoConfig means that no component is Present, so there is nothing to apply.
	ReasonNoConfig = "NoConfig"
	// ReasonPending means that an agent has not yet reported on its current config.
	ReasonPending = "Pending"
	// ReasonNoAgent means that no agent has registered for a Present component.
	ReasonNoAgent = "NoAgent"
	// ReasonFailed means that an agent reports a failure.
	ReasonFailed = "Failed"
	// ReasonBlocked means that a component cannot be rendered.
	ReasonBlocked = "Blocked"
	// ReasonLost means that an agent's heartbeats have stopped.
	ReasonLost = "Lost"
)

// ConditionDrifted is the type of a NodeConfig's second condition. It is listed only
// if an agent of the node looks for drift.
const ConditionDrifted = "Drifted"

// Reasons of the Drifted condition.
const (
	// ReasonDifferencesFound means that an agent reports a difference.
	ReasonDifferencesFound = "DifferencesFound"
	// ReasonNoDifferences means that the agents that look for drift have found none.
	ReasonNoDifferences = "NoDifferences"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// NodeConfigList is a list of NodeConfigs.
type NodeConfigList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the NodeConfigs, sorted by name.
	Items []NodeConfig `json:"items"`
}
