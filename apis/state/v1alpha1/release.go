package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// ReleaseFormatVersion is the newest format of a ComponentRelease that these types can hold.
const ReleaseFormatVersion = 3

// PodNamespacesAnnotation on a ComponentRelease is a comma-separated list of the
// namespaces whose Pods are visible to expressions, so that a preview can use
// the same ones.
const PodNamespacesAnnotation = "nodeconfig.dev/pod-namespaces"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Established",type=boolean,JSONPath=`.spec.established`
// +kubebuilder:printcolumn:name="Rollout",type=string,JSONPath=`.spec.rollouts[0].phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ComponentRelease says which revisions of a component's configs each node has
// been given. It has the component's name. One write to it releases several
// configs together.
type ComponentRelease struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the release state. It is not in status, which backups drop.
	// +required
	Spec ComponentReleaseSpec `json:"spec"`
}

// Revisions maps the names of configs to revisions. An empty revision means
// "without this config".
// +mapType=atomic
type Revisions map[string]string

// NodeID is a short digest of a Node's UID. It keeps a release of thousands of
// nodes small, and distinguishes a re-created Node from an earlier one of the
// same name.
type NodeID string

// ComponentReleaseSpec is the release state of one component. A node gets the
// stable revisions, overlaid with what each rollout has given it.
// +structType=atomic
type ComponentReleaseSpec struct {
	// formatVersion is the version of the format, or 1 if it is omitted. A server
	// neither serves nor rewrites a release whose format is newer than its own.
	// +optional
	FormatVersion int32 `json:"formatVersion,omitempty"`

	// established is true once the first rollout has finished. Until then, the
	// component is not listed on nodes that the rollout has not reached.
	// +optional
	Established bool `json:"established,omitempty"`

	// stable has the revision of each config that last finished rolling out.
	// +optional
	Stable Revisions `json:"stable,omitempty"`

	// previous has the revision of each config that was stable before that.
	// +optional
	Previous Revisions `json:"previous,omitempty"`

	// leftByRevert are the configs whose previous revision was left by a revert.
	// Going back to it again is an ordinary rollout.
	// +optional
	// +listType=atomic
	LeftByRevert []string `json:"leftByRevert,omitempty"`

	// heldAttempts has each config's attempt while the first rollout is held
	// because it would change what agents have applied.
	// +optional
	HeldAttempts map[string]int32 `json:"heldAttempts,omitempty"`

	// silent lists up to 20 nodes that did not report during a rollout that still
	// finished. A node stays listed until it reports.
	// +optional
	// +listType=atomic
	Silent []NodeFailure `json:"silent,omitempty"`

	// rollouts are the unfinished and the failed rollouts, in the order in which
	// they run. A config belongs to at most one.
	// +optional
	// +listType=atomic
	Rollouts []Rollout `json:"rollouts,omitempty"`

	// policy is a copy of the spec of the ComponentPolicy. Only this copy has any
	// effect, so the gates stay closed if the ComponentPolicy is lost.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Policy *configv1alpha1.ComponentPolicySpec `json:"policy,omitempty"`

	// nodeChanges is set while the policy is Gradual.
	// +optional
	NodeChanges *NodeChanges `json:"nodeChanges,omitempty"`

	// permits are the answers to the PermitLedger's grants for this component. They are
	// here so that serving a permit and taking a slot back cannot both succeed.
	// +optional
	Permits map[NodeID]ReleasedPermit `json:"permits,omitempty"`
}

// RolloutPhase is the state of a rollout.
// +kubebuilder:validation:Enum=Advancing;RollingBack;RolledBack;Halted
type RolloutPhase string

const (
	// RolloutAdvancing is bringing nodes to its target.
	RolloutAdvancing RolloutPhase = "Advancing"
	// RolloutRollingBack has failed, and is bringing nodes to the stable revisions.
	RolloutRollingBack RolloutPhase = "RollingBack"
	// RolloutRolledBack has failed, and no node has its target any more.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutHalted has failed, and leaves every node where it is.
	RolloutHalted RolloutPhase = "Halted"
)

// Rollout moves nodes to new revisions of one or more configs.
type Rollout struct {
	// id is what an approval names.
	// +optional
	ID string `json:"id,omitempty"`

	// startedAt is when the rollout began. No decision depends on it.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// phase is the state of the rollout.
	// +required
	Phase RolloutPhase `json:"phase"`

	// target has the revision that each config of the rollout should reach.
	// +required
	Target Revisions `json:"target"`

	// returning are the configs that go back to their stable revision while a revert
	// was taking nodes off it. The rollout then has canaries like any other.
	// +optional
	// +listType=atomic
	Returning []string `json:"returning,omitempty"`

	// stages divide the nodes, if the policy had stages when the rollout began.
	// +optional
	// +listType=atomic
	Stages []RolloutStage `json:"stages,omitempty"`

	// stage is the index of the current stage. The rollout has reached all nodes of
	// the stages before it, and the watermark is within it.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Stage int32 `json:"stage,omitempty"`

	// topologyKey is the node label that orders the nodes.
	// +optional
	TopologyKey string `json:"topologyKey,omitempty"`

	// topology groups the rollout's nodes by the value that the label had when the
	// rollout began, so that a relabel moves no node across the watermark.
	// +optional
	Topology map[string][]NodeID `json:"topology,omitempty"`

	// watermark is how far the rollout has come in its node order. It has reached
	// the nodes up to this point, which means that they have the target or, in a
	// rollback, the stable revisions.
	// +optional
	Watermark string `json:"watermark,omitempty"`

	// ahead are nodes that were reached out of order, such as canaries.
	// +optional
	// +listType=atomic
	Ahead []NodeID `json:"ahead,omitempty"`

	// deferred are nodes that the rollout has not reached, wherever the watermark is.
	// Their slots were taken back, or they could get no permit in their turn.
	// +optional
	// +listType=atomic
	Deferred []NodeID `json:"deferred,omitempty"`

	// disruptive is true once a node has needed a permit for this change. Slots then go
	// only to nodes that can get one.
	// +optional
	Disruptive bool `json:"disruptive,omitempty"`

	// layers are the revisions that nodes keep, from before a takeover or a failure,
	// until the rollout reaches them.
	// +optional
	// +listType=atomic
	Layers []Layer `json:"layers,omitempty"`

	// waves are the open slots.
	// +optional
	// +listType=atomic
	Waves []Wave `json:"waves,omitempty"`

	// affected is how many nodes had to change when the rollout began. Percentages
	// refer to it.
	// +optional
	Affected int32 `json:"affected,omitempty"`

	// sawAgent is true once an affected node has had an agent. The rollout then does
	// not finish without a success.
	// +optional
	SawAgent bool `json:"sawAgent,omitempty"`

	// emptySince is when the last affected node left, before any had succeeded. The
	// rollout then waits a few seconds, in case the nodes are being re-created.
	// +optional
	EmptySince *metav1.MicroTime `json:"emptySince,omitempty"`

	// succeeded is how many nodes were healthy when they released their slot.
	// +optional
	Succeeded int32 `json:"succeeded,omitempty"`

	// removed is true once one of them has removed the component, under a Gradual policy.
	// +optional
	Removed bool `json:"removed,omitempty"`

	// failed are the nodes that failed while they held a slot.
	// +optional
	// +listType=atomic
	Failed []NodeID `json:"failed,omitempty"`

	// failures describe the first 20 of them.
	// +optional
	// +listType=atomic
	Failures []NodeFailure `json:"failures,omitempty"`

	// recovering are nodes that failed before a takeover or a rollback. They go first.
	// +optional
	// +listType=atomic
	Recovering []NodeID `json:"recovering,omitempty"`

	// attempts has each config's attempt when the rollout failed.
	// +optional
	Attempts map[string]int32 `json:"attempts,omitempty"`
}

// Layer is a set of revisions that some nodes keep until a rollout reaches them.
type Layer struct {
	// revisions overlay the stable ones.
	// +required
	Revisions Revisions `json:"revisions"`

	// nodes are the nodes that have them.
	// +required
	// +listType=atomic
	Nodes []NodeID `json:"nodes"`

	// untried are the old and new revisions that were meant only for stages that had not
	// started. A node that one of them selects, after a relabel, is no longer in the layer.
	// +optional
	// +listType=atomic
	Untried []string `json:"untried,omitempty"`
}

// Wave is a set of slots that opened, or succeeded, together.
type Wave struct {
	// attemptID is what the nodes' agents must echo.
	// +required
	AttemptID string `json:"attemptID"`

	// since is when the slots opened or, once they have succeeded or become overdue, when they did.
	// +required
	Since metav1.MicroTime `json:"since"`

	// succeeded is true once the nodes have reported success and only have to stay healthy.
	// +optional
	Succeeded bool `json:"succeeded,omitempty"`

	// canary is true for the slots of canaries.
	// +optional
	Canary bool `json:"canary,omitempty"`

	// notReady is true for slots whose nodes were NotReady already.
	// +optional
	NotReady bool `json:"notReady,omitempty"`

	// behind is true for slots whose nodes had an earlier change or a repair still to
	// make. If they need a permit, that says nothing about this change.
	// +optional
	Behind bool `json:"behind,omitempty"`

	// suspended is true while the nodes wait for a permit, or are down for one. The
	// timeout starts again afterwards.
	// +optional
	Suspended bool `json:"suspended,omitempty"`

	// inherited is true for slots from before a takeover or a failure. They count
	// against the budget, but do not decide whether the rollout succeeds.
	// +optional
	Inherited bool `json:"inherited,omitempty"`

	// nodes maps each node to a prefix of the hash that it was given.
	// +required
	Nodes map[NodeID]string `json:"nodes"`

	// revisionSets has what each slot of a rollout was given for, under a Gradual policy.
	// +optional
	RevisionSets map[NodeID]RevisionSet `json:"revisionSets,omitempty"`
}

// NodeFailure says how a node failed. It is kept after the Node is deleted.
type NodeFailure struct {
	// nodeName is the name of the node.
	// +required
	NodeName string `json:"nodeName"`

	// reason is the agent's reason, or NodeTimeout or NodeNotReady.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message is the agent's message, or describes the failure that the rollout detected.
	// +optional
	Message string `json:"message,omitempty"`

	// time is when the agent reported the failure, or when the rollout detected it.
	// +optional
	Time *metav1.Time `json:"time,omitempty"`

	// duringRollback is true if the node failed on the stable revisions.
	// +optional
	DuringRollback bool `json:"duringRollback,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ComponentReleaseList is a list of ComponentReleases.
type ComponentReleaseList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the ComponentReleases.
	Items []ComponentRelease `json:"items"`
}
