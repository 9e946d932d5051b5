package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// ConfigLabel is the label that names a ConfigRevision's ClusterConfig.
const ConfigLabel = "nodeconfig.dev/config"

// HistoryOnlyLabel marks a ConfigRevision that is kept only because a HistoryRecord
// names it. The pins of its secrets are not kept.
const HistoryOnlyLabel = "nodeconfig.dev/history-only"

const (
	// ChangeCauseAnnotation on a ClusterConfig says why it was edited. A ConfigRevision
	// has the cause with which it last became the current spec.
	ChangeCauseAnnotation = "kubernetes.io/change-cause"
	// EditsAnnotation on a ConfigRevision is a JSON list of the latest edits that made
	// it the current spec: their time and cause, and the config's UID and generation.
	EditsAnnotation = "nodeconfig.dev/edits"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Config",type=string,JSONPath=`.spec.configName`
// +kubebuilder:printcolumn:name="Component",type=string,JSONPath=`.spec.component`
// +kubebuilder:printcolumn:name="Sequence",type=integer,JSONPath=`.sequence`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// ConfigRevision is one spec of a ClusterConfig, named by its content. It has no
// owner, because a foreground deletion would garbage-collect it while nodes
// still use it; the reconciler prunes it.
type ConfigRevision struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the content. It never changes.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="is immutable; edit the ClusterConfig instead"
	Spec ConfigRevisionSpec `json:"spec"`

	// sequence orders the revisions of one config. A revision gets the next number
	// each time it becomes the current spec.
	// +optional
	Sequence int64 `json:"sequence,omitempty"`
}

// ConfigRevisionSpec is a ClusterConfig's spec, without its rollout settings.
// +structType=atomic
type ConfigRevisionSpec struct {
	// configName is the name of the ClusterConfig.
	// +required
	// +kubebuilder:validation:MaxLength=63
	ConfigName string `json:"configName"`

	configv1alpha1.Content `json:",inline"`

	// pins has, for each name under secrets, the random ID of the copy that holds
	// its value. So a changed value makes a new revision.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Pins map[string]PinID `json:"pins,omitempty"`
}

// PinID identifies one value of one key of a Secret. It is random, and so says
// nothing about the value.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[0-9a-f]{32}$`
type PinID string

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// ConfigRevisionList is a list of ConfigRevisions.
type ConfigRevisionList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the ConfigRevisions.
	Items []ConfigRevision `json:"items"`
}
