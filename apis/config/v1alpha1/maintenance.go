package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=mpol
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Budget",type=integer,JSONPath=`.status.budget`
// +kubebuilder:printcolumn:name="Permits",type=integer,JSONPath=`.status.permits`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Next Window",type=string,JSONPath=`.status.nextWindow`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// MaintenancePolicy says when nodes may be drained and rebooted, and how many at
// once, for all components together. A node needs the consent of every policy that
// selects it. The nodes that no policy selects go one at a time, at any time. It
// belongs to the cluster's owner: editors of ClusterConfigs cannot write it.
type MaintenancePolicy struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the policy.
	// +optional
	// +kubebuilder:default={}
	Spec MaintenancePolicySpec `json:"spec"`

	// status says which nodes hold a permit, which wait, and for what.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status MaintenancePolicyStatus `json:"status,omitzero"`
}

// The defaults of a MaintenancePolicy, which also apply to nodes that none selects.
const (
	DefaultDrainTimeoutSeconds  = 1800
	DefaultRebootTimeoutSeconds = 900
)

// MaintenancePolicySpec says when nodes may be disrupted.
type MaintenancePolicySpec struct {
	// nodeSelector selects the nodes. Omit it for every node.
	// +optional
	NodeSelector *NodeSelector `json:"nodeSelector,omitempty"`

	// maxUnavailable is the budget: a count, or a percentage of the selected nodes,
	// which rounds down but is at least 1. Nodes that hold a permit count against it,
	// and so do those that are NotReady, cordoned, or under maintenance by another tool.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a count of at least 1 or a percentage from 1% to 100%; to stop maintenance, set paused"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// topologyKey is a node label, such as a rack. The nodes that hold a permit at one
	// time have the same value of it. Nodes without the label count as one more value.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self == '' || !format.qualifiedName().validate(self).hasValue()",message="must be a label key, such as topology.kubernetes.io/zone"
	TopologyKey string `json:"topologyKey,omitempty"`

	// windows are the times at which a drain may start. With none, that is always.
	// What has started finishes, and going back after a failure needs no window.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	Windows []Window `json:"windows,omitempty"`

	// waitForPods selects Pods, in any namespace, that are never evicted. The node is
	// cordoned, and its other Pods are evicted once these have finished.
	// +optional
	WaitForPods *PodSelector `json:"waitForPods,omitempty"`

	// drainTimeoutSeconds limits the wait for those Pods and the evictions together.
	// After it the node is uncordoned, and tried again after the others.
	// +optional
	// +kubebuilder:default=1800
	// +kubebuilder:validation:Minimum=1
	DrainTimeoutSeconds int32 `json:"drainTimeoutSeconds,omitempty"`

	// rebootTimeoutSeconds is how long a node may be away for one reboot before that
	// counts as a failure.
	// +optional
	// +kubebuilder:default=900
	// +kubebuilder:validation:Minimum=1
	RebootTimeoutSeconds int32 `json:"rebootTimeoutSeconds,omitempty"`

	// paused stops new permits, and ends the drains that are under way. A node whose
	// agent has been told to go ahead finishes.
	// +optional
	Paused bool `json:"paused,omitempty"`
}

// PodSelector selects Pods by their labels. A Pod must meet all of its terms.
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty; put labels under matchLabels, as in waitForPods: {matchLabels: {job: training}}"
type PodSelector struct {
	// matchLabels are labels that a Pod must have, with these values.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !format.qualifiedName().validate(key).hasValue())",message="keys must be label keys, such as app.kubernetes.io/name"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// matchExpressions are requirements that a Pod's labels must meet.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// MaintenancePolicyStatus is the state of the nodes that a policy selects.
type MaintenancePolicyStatus struct {
	ConditionsStatus `json:",inline"`

	// nodes is how many nodes the policy selects.
	// +optional
	Nodes int32 `json:"nodes"`

	// budget is maxUnavailable as a count.
	// +optional
	Budget int32 `json:"budget"`

	// permits is how many of the nodes hold a permit.
	// +optional
	Permits int32 `json:"permits"`

	// unavailable is how many others count against the budget.
	// +optional
	Unavailable int32 `json:"unavailable"`

	// waiting is how many nodes need a permit and hold none.
	// +optional
	Waiting int32 `json:"waiting"`

	// nextWindow is when a window next opens.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// permitNodes describes the first 20 nodes that hold a permit. The reason is the phase.
	// +optional
	// +listType=atomic
	PermitNodes []MaintenanceNode `json:"permitNodes,omitempty"`

	// unavailableNodes describes the first 20 others that count against the budget.
	// +optional
	// +listType=atomic
	UnavailableNodes []MaintenanceNode `json:"unavailableNodes,omitempty"`

	// waitingNodes describes the first 20 nodes that wait.
	// +optional
	// +listType=atomic
	WaitingNodes []MaintenanceNode `json:"waitingNodes,omitempty"`
}

// MaintenanceNode is one node in the status of a MaintenancePolicy.
type MaintenanceNode struct {
	// name is the name of the Node.
	// +required
	Name string `json:"name"`

	// reason is a word in CamelCase for the node's state.
	// +required
	Reason string `json:"reason"`

	// message explains it to a person.
	// +optional
	Message string `json:"message,omitempty"`
}

// Reasons of a MaintenancePolicy, beside ReasonInForce, ReasonPaused and ReasonInvalid.
const (
	// ReasonMaintenanceOff means that the server lacks the rights or the CRDs to drain nodes.
	ReasonMaintenanceOff = "MaintenanceOff"
	// ReasonNodeNotBack means that a node is past its reboot timeout, and still holds its permit.
	ReasonNodeNotBack = "NodeNotBack"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// MaintenancePolicyList is a list of MaintenancePolicies.
type MaintenancePolicyList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the MaintenancePolicies.
	Items []MaintenancePolicy `json:"items"`
}
