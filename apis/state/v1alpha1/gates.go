package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// RolloutStage is one stage of one rollout.
type RolloutStage struct {
	// spec is the stage of the ComponentPolicy. It has no name in the stage of the
	// nodes that no other selects.
	// +required
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec configv1alpha1.Stage `json:"spec"`

	// nodes were in the stage when the rollout began. A relabel can move one of them
	// to a later stage, but not to an earlier one.
	// +optional
	// +listType=atomic
	Nodes []NodeID `json:"nodes,omitempty"`

	// revisions are the old and new revisions of the rollout's configs that selected
	// one of those nodes.
	// +optional
	// +listType=atomic
	Revisions []string `json:"revisions,omitempty"`

	// started is true once the stage's wait and approval are behind it.
	// +optional
	Started bool `json:"started,omitempty"`

	// sawAgent is true once an affected node of the stage has had an agent.
	// +optional
	SawAgent bool `json:"sawAgent,omitempty"`

	// affected is how many nodes had to change when the stage began.
	// +optional
	Affected int32 `json:"affected,omitempty"`

	// succeeded is how many of them were healthy when they released their slot.
	// +optional
	Succeeded int32 `json:"succeeded,omitempty"`

	// failed is how many of them failed.
	// +optional
	Failed int32 `json:"failed,omitempty"`

	// finishedAt is when the stage finished, if it affected any node.
	// +optional
	FinishedAt *metav1.MicroTime `json:"finishedAt,omitempty"`
}

// RevisionSet is a short digest of the revisions that select a node.
type RevisionSet string

// NodeChanges is the state of the changes that nodes make outside any rollout,
// under a Gradual policy. The nodes that wait are not stored: they are those that
// neither run their config nor hold a slot.
type NodeChanges struct {
	// waves are the open slots.
	// +optional
	// +listType=atomic
	Waves []NodeChangeWave `json:"waves,omitempty"`

	// lastOpened is when slots were last opened. It spaces the writes.
	// +optional
	LastOpened *metav1.MicroTime `json:"lastOpened,omitempty"`

	// trials are the results of revision sets that have not proved themselves.
	// +optional
	// +listType=atomic
	Trials []Trial `json:"trials,omitempty"`

	// unanswered are the slots that NotReady nodes let time out.
	// +optional
	// +listType=atomic
	Unanswered []UnansweredSlot `json:"unanswered,omitempty"`

	// attempts has the attempt of each config whose attempt is not 0.
	// +optional
	Attempts map[string]int32 `json:"attempts,omitempty"`

	// retrying are nodes that failed before an attempt rose, and wait for a new slot.
	// +optional
	// +listType=atomic
	Retrying []NodeID `json:"retrying,omitempty"`

	// disruptive are the changes for which a node has needed a permit. Their slots go
	// only to nodes that can get one.
	// +optional
	// +listType=atomic
	Disruptive []DisruptiveChange `json:"disruptive,omitempty"`
}

// DisruptiveChange is a node change that needs a permit.
type DisruptiveChange struct {
	// revisionSet is what the nodes change to.
	// +required
	RevisionSet RevisionSet `json:"revisionSet"`

	// configs are those that the nodes gain or lose, if they are known.
	// +optional
	// +listType=atomic
	Configs []string `json:"configs,omitempty"`
}

// NodeChangeWave is a wave of nodes that make the same change.
type NodeChangeWave struct {
	Wave `json:",inline"`

	// revisionSet is what the slots were given for.
	// +required
	RevisionSet RevisionSet `json:"revisionSet"`

	// configs are those that the nodes gain or lose, whose rollout settings apply.
	// It is empty if they are not known, and then the settings of all configs apply.
	// +optional
	// +listType=atomic
	Configs []string `json:"configs,omitempty"`

	// unbudgeted is true for the slots of new nodes, which count against no budget.
	// +optional
	Unbudgeted bool `json:"unbudgeted,omitempty"`

	// overdue is true once the nodes have timed out or turned NotReady. They keep
	// their slots, because an agent that comes back has no other way to ask for one.
	// Such slots count only against nodes that wait for the same revision set.
	// +optional
	Overdue bool `json:"overdue,omitempty"`
}

// Trial is what has become of the first nodes that tried a revision set.
type Trial struct {
	// revisionSet is what they tried.
	// +required
	RevisionSet RevisionSet `json:"revisionSet"`

	// failed are the nodes that failed.
	// +optional
	// +listType=atomic
	Failed []NodeID `json:"failed,omitempty"`

	// failures describe the first of them.
	// +optional
	// +listType=atomic
	Failures []NodeFailure `json:"failures,omitempty"`

	// halted is true once more nodes have failed than maxFailures allows.
	// +optional
	Halted bool `json:"halted,omitempty"`

	// succeeded is true once a node has removed the component. It is used only for
	// the empty set, which nodes that never had the component cannot prove.
	// +optional
	Succeeded bool `json:"succeeded,omitempty"`
}

// UnansweredSlot keeps a NotReady node from getting the same slot again, until it
// is Ready or its agent reports.
type UnansweredSlot struct {
	// node is the node.
	// +required
	Node NodeID `json:"node"`

	// revisionSet is what the slot was given for.
	// +required
	RevisionSet RevisionSet `json:"revisionSet"`

	// since is when the slot timed out.
	// +required
	Since metav1.MicroTime `json:"since"`
}
