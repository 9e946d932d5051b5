package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Finalizer keeps a deleted ClusterConfig until it has been withdrawn from its nodes.
const Finalizer = "nodeconfig.dev/withdraw"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ccfg
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name must be at most 63 characters; choose a shorter name"
// +kubebuilder:printcolumn:name="Component",type=string,JSONPath=`.spec.component`
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.priority`,priority=1
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes.selected`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.nodes.updated`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.nodes.failed`,priority=1
// +kubebuilder:printcolumn:name="Blocked",type=integer,JSONPath=`.status.nodes.blocked`,priority=1
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=`.status.updateRevision`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`

// ClusterConfig is a piece of configuration for one component on a set of
// nodes. The configs of a component that select a node are merged into that
// node's NodeConfig. An edit or a deletion is checked first, and then reaches
// the nodes gradually.
type ClusterConfig struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says what to configure, on which nodes, and how to roll changes out.
	// +required
	Spec ClusterConfigSpec `json:"spec"`

	// status reports the progress of the rollout, and what blocks it.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status ClusterConfigStatus `json:"status,omitzero"`
}

// ClusterConfigSpec is a config's content and the way to roll it out.
// +kubebuilder:validation:XValidation:rule="has(self.config) || has(self.schema) || has(self.secrets)",message="set spec.config or spec.schema; for a config that is empty on purpose, write config: {}"
type ClusterConfigSpec struct {
	Content `json:",inline"`

	// rollout says how changes reach the nodes. An edit of it creates no revision,
	// and also applies to a rollout in progress.
	// +optional
	// +kubebuilder:default={}
	Rollout RolloutPolicy `json:"rollout,omitzero"`
}

// Content is the part of a spec that decides what nodes get. Each distinct
// content is a revision.
type Content struct {
	// component names the agent that consumes this config, such as "network". It
	// is a DNS label and cannot be changed.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",message="must be a DNS label: lower-case letters, digits and inner hyphens, such as network-driver"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; create a new ClusterConfig for the other component and delete this one"
	Component string `json:"component"`

	// nodeSelector selects nodes by label. Omit it to select every node. An empty
	// selector is refused, because labels that are written outside matchLabels are
	// dropped and leave an empty selector.
	// +optional
	NodeSelector *NodeSelector `json:"nodeSelector,omitempty"`

	// nodeNames narrows the selection to these nodes. A node must match
	// nodeSelector as well.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="must not be empty; name at least one node, or omit nodeNames to select by nodeSelector alone"
	NodeNames []string `json:"nodeNames,omitzero"`

	// priority decides between configs that set the same path on a node: the
	// higher one wins. Different values at equal priority are a conflict.
	// +optional
	// +kubebuilder:default=0
	Priority int32 `json:"priority,omitempty"`

	// config is any JSON object, up to 256 KiB and 64 levels deep. Maps merge by key
	// with those of other configs; lists and scalars are not merged, and null is the
	// same as omitting the key. {$delete: true} removes a key that a lower priority
	// set. {$cel: EXPRESSION} stands for a value that is computed from the node.
	// Anyone who may read a NodeConfig can read all of this, so put passwords and
	// keys under secrets.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Config *runtime.RawExtension `json:"config,omitempty"`

	// schema is a structural OpenAPI v3 schema, as in a CustomResourceDefinition.
	// On the nodes that this config selects, it supplies defaults, list merging and
	// validation for the component's merged config. Two different schemas on one
	// node conflict.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Schema *runtime.RawExtension `json:"schema,omitempty"`

	// secrets gives up to 32 keys of Secrets a name, by which the component's agent
	// asks for the value. The names merge with those of other configs by priority.
	// A change of a value rolls out like an edit. Whoever may edit a component's
	// configs can obtain its secrets.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	// +kubebuilder:validation:XValidation:rule="self.all(name, name.matches('^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$'))",message="names must be 1 to 63 letters, digits, hyphens, underscores or dots, and start with a letter or a digit"
	Secrets map[string]SecretReference `json:"secrets,omitempty"`
}

// NodeSelector is a Kubernetes label selector, with limits and validation so
// that mistakes are refused at apply. A node must meet all of its terms.
// +structType=atomic
// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty; put labels under matchLabels, as in nodeSelector: {matchLabels: {role: worker}}, or omit nodeSelector to select every node"
type NodeSelector struct {
	// matchLabels are labels that a node must have, with these values.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(key, !format.qualifiedName().validate(key).hasValue())",message="keys must be label keys, such as role or topology.kubernetes.io/zone"
	MatchLabels map[string]LabelValue `json:"matchLabels,omitempty"`

	// matchExpressions are requirements that a node's labels must meet.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	MatchExpressions []LabelRequirement `json:"matchExpressions,omitempty"`
}

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$`
type LabelValue string

// LabelRequirement relates a label to a set of values.
// +kubebuilder:validation:XValidation:rule="(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",message="give values with In and NotIn, and none with Exists and DoesNotExist"
type LabelRequirement struct {
	// key is the label's key.
	// +required
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!format.qualifiedName().validate(self).hasValue()",message="must be a label key, such as role or topology.kubernetes.io/zone"
	Key string `json:"key"`

	// operator is In, NotIn, Exists or DoesNotExist.
	// +required
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator metav1.LabelSelectorOperator `json:"operator"`

	// values are the values for In and NotIn.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5000
	Values []LabelValue `json:"values,omitempty"`
}

// FailurePolicy says what happens when a revision has failed.
// +kubebuilder:validation:Enum=Rollback;Halt
type FailurePolicy string

const (
	// FailurePolicyRollback returns every node to the stable revisions.
	FailurePolicyRollback FailurePolicy = "Rollback"
	// FailurePolicyHalt stops the rollout where it is.
	FailurePolicyHalt FailurePolicy = "Halt"
)

// RolloutPolicy says how a change reaches the nodes. When several configs roll
// out together, the strictest value of each setting applies.
type RolloutPolicy struct {
	// canaryNodes is how many nodes go first. 0 means no canary.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	CanaryNodes *int32 `json:"canaryNodes,omitempty"`

	// canarySeconds is how long the canaries must stay healthy before any other
	// node starts.
	// +optional
	// +kubebuilder:default=60
	// +kubebuilder:validation:Minimum=0
	CanarySeconds *int32 `json:"canarySeconds,omitempty"`

	// maxUnavailable is how many nodes may be changing at once: a count, or a
	// percentage of the affected nodes, which rounds down but is at least 1.
	// +optional
	// +kubebuilder:default="10%"
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 2147483647 : self.matches('^(100|[1-9][0-9]?)%$')",message="must be a count of at least 1 or a percentage from 1% to 100%; to stop a rollout, set paused"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// minReadySeconds is how long a node keeps its slot after it has succeeded. A
	// failure in that time still counts.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`

	// topologyKey is a node label. The rollout finishes one value of it before it
	// starts the next, in alphabetical order; nodes without the label go last. A
	// rollout keeps the key that it started with.
	// +optional
	// +kubebuilder:default=""
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="self == '' || !format.qualifiedName().validate(self).hasValue()",message="must be a label key, such as topology.kubernetes.io/zone"
	TopologyKey string `json:"topologyKey,omitempty"`

	// nodeTimeoutSeconds is how long a node may take to report before it counts as
	// failed. The timer restarts after an outage of the API.
	// +optional
	// +kubebuilder:default=300
	// +kubebuilder:validation:Minimum=1
	NodeTimeoutSeconds *int32 `json:"nodeTimeoutSeconds,omitempty"`

	// maxFailures is how many nodes may fail before the revision has failed: a
	// count, or a percentage of the affected nodes, which rounds down.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 2147483647 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count of at least 0 or a percentage from 0% to 100%"
	MaxFailures *intstr.IntOrString `json:"maxFailures,omitempty"`

	// failurePolicy says what happens when the revision has failed. Rollback
	// returns every node to the stable revision, and Halt stops where it is.
	// +optional
	// +kubebuilder:default=Rollback
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`

	// paused keeps further nodes from starting, and lets other rollouts go first.
	// Nodes that have started still finish.
	// +optional
	// +kubebuilder:default=false
	Paused bool `json:"paused,omitempty"`

	// attempt is a counter. Raise it to try a failed revision again.
	// +optional
	// +kubebuilder:default=0
	// +kubebuilder:validation:Minimum=0
	Attempt int32 `json:"attempt,omitempty"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ClusterConfigList is a list of ClusterConfigs.
type ClusterConfigList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the ClusterConfigs.
	Items []ClusterConfig `json:"items"`
}
