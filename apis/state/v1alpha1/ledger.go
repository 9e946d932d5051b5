package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	// LedgerName is the name of the only PermitLedger.
	LedgerName = "cluster"
	// LedgerFormatVersion is the newest format of a PermitLedger that these types can hold.
	LedgerFormatVersion = 1
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="the only PermitLedger is named cluster"

// PermitLedger has every permit of the cluster. It is one object, written with a
// precondition, so that two leaders cannot both spend the same budget.
type PermitLedger struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the permits. They are not in status, which backups drop.
	// +required
	Spec PermitLedgerSpec `json:"spec"`
}

// PermitLedgerSpec is the state of maintenance. The nodes that wait are not stored:
// they follow from the reports.
// +structType=atomic
type PermitLedgerSpec struct {
	// formatVersion is the version of the format. A server never rewrites a ledger
	// whose format is newer than its own.
	// +optional
	FormatVersion int32 `json:"formatVersion,omitempty"`

	// permits has at most one entry for each node.
	// +optional
	// +listType=atomic
	Permits []NodePermit `json:"permits,omitempty"`

	// givenBack are the nodes whose last drain timed out, oldest first.
	// +optional
	// +listType=atomic
	GivenBack []GivenBack `json:"givenBack,omitempty"`

	// off says why the server cannot drain nodes, so that clients can tell.
	// +optional
	Off string `json:"off,omitempty"`
}

// PermitPhase is how far a node's maintenance has come.
// +kubebuilder:validation:Enum=Draining;Applying;Soaking
type PermitPhase string

const (
	// PermitDraining means that the node is being cordoned and drained. No agent has been told.
	PermitDraining PermitPhase = "Draining"
	// PermitApplying means that the node is drained, and that its agents may apply and reboot.
	PermitApplying PermitPhase = "Applying"
	// PermitSoaking means that the node is uncordoned, and that its slots have yet to settle.
	PermitSoaking PermitPhase = "Soaking"
)

// NodePermit is one node's share of the budget.
type NodePermit struct {
	// id is new for every drain.
	// +required
	ID string `json:"id"`

	// node is the node.
	// +required
	Node NodeID `json:"node"`

	// nodeName is its name.
	// +required
	NodeName string `json:"nodeName"`

	// phase is how far it has come.
	// +required
	Phase PermitPhase `json:"phase"`

	// since is when the phase began.
	// +required
	Since metav1.MicroTime `json:"since"`

	// exempt is true for a new node with no Pod to evict, which counts against no budget.
	// +optional
	Exempt bool `json:"exempt,omitempty"`

	// outsideWindow is true if the drain began outside a window, to go back after a failure.
	// +optional
	OutsideWindow bool `json:"outsideWindow,omitempty"`

	// blocker is what the drain waits for.
	// +optional
	Blocker *DrainBlocker `json:"blocker,omitempty"`

	// grants are the components for which the node was drained.
	// +optional
	// +listType=atomic
	Grants []Grant `json:"grants,omitempty"`

	// rebootDeadline is when the node must be back, if a grant allows a reboot. It
	// starts again in each of the two new boots that a permit allows.
	// +optional
	RebootDeadline *metav1.MicroTime `json:"rebootDeadline,omitempty"`

	// bootID is the node's latest boot.
	// +optional
	BootID string `json:"bootID,omitempty"`

	// boots is how many new boots have been seen.
	// +optional
	Boots int32 `json:"boots,omitempty"`

	// overdue is true while the node is past its reboot timeout.
	// +optional
	Overdue bool `json:"overdue,omitempty"`
}

// GrantState is what has become of a grant.
// +kubebuilder:validation:Enum=Offered;Served;Finished
type GrantState string

const (
	// GrantOffered has not been seen in the component's release yet. It may be there already.
	GrantOffered GrantState = "Offered"
	// GrantServed is in the node's NodeConfig.
	GrantServed GrantState = "Served"
	// GrantFinished has been echoed by the agent.
	GrantFinished GrantState = "Finished"
)

// Grant is a permit's part for one component.
type Grant struct {
	// component is the component.
	// +required
	Component string `json:"component"`

	// need is what its agent asked for.
	// +required
	Need nodeconfigv1alpha1.Need `json:"need"`

	// attemptID is that of the slot that the node held, if any.
	// +optional
	AttemptID string `json:"attemptID,omitempty"`

	// state is what has become of the grant.
	// +required
	State GrantState `json:"state"`
}

// DrainBlocker is what keeps a node from being drained.
type DrainBlocker struct {
	// reason is WaitForPods, PodDisruptionBudget, PodTerminating or DrainError.
	// +required
	Reason string `json:"reason"`

	// message names the Pod, and the PodDisruptionBudget if there is one.
	// +required
	Message string `json:"message"`
}

// GivenBack is a node whose drain timed out.
type GivenBack struct {
	// node is the node.
	// +required
	Node NodeID `json:"node"`

	// retryAt is the earliest time of the next drain.
	// +required
	RetryAt metav1.MicroTime `json:"retryAt"`

	// message says what was in the way.
	// +optional
	Message string `json:"message,omitempty"`
}

// ReleasedPermit is a release's answer to a grant.
type ReleasedPermit struct {
	nodeconfigv1alpha1.Permit `json:",inline"`

	// declined is true if the node no longer needed the permit, which is then never served.
	// +optional
	Declined bool `json:"declined,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// PermitLedgerList is a list of PermitLedgers.
type PermitLedgerList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the PermitLedgers.
	Items []PermitLedger `json:"items"`
}
