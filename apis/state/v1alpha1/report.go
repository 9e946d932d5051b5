package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// NodeReport stores what one node's agents wrote to the status of their
// NodeConfig. It is named by the Node's UID and owned by the Node, so a
// re-created Node starts without one whether or not the old one was
// garbage-collected.
type NodeReport struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the reports. They are not in status, which backups drop. The server
	// has validated them, and a schema would make kube-apiserver do that again for each report.
	// +required
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +structType=atomic
	Spec NodeReportSpec `json:"spec"`
}

// NodeReportSpec is the stored part of a NodeConfig's status.
// +structType=atomic
type NodeReportSpec struct {
	// nodeName is the name of the Node.
	// +required
	NodeName string `json:"nodeName"`

	// components are the agents' reports.
	// +optional
	// +listType=atomic
	Components []nodeconfigv1alpha1.ComponentStatus `json:"components,omitempty"`

	// applied has, by component, the ClusterConfigs from which the config that the
	// node runs was merged. It tells which configs a relabelled node loses. A
	// component is missing if that is not known.
	// +optional
	Applied map[string][]string `json:"applied,omitempty"`

	// changes has, by component, when the result, its reason or a hash last changed.
	// It shows whether the history has missed a change.
	// +optional
	Changes map[string]ChangeLog `json:"changes,omitempty"`

	// managers are the NodeConfig's managed fields, which server-side apply needs.
	// +optional
	// +listType=atomic
	Managers []FieldManager `json:"managers,omitempty"`
}

// ChangeLog is the number of changes so far, the seconds from the entry's lastTransitionTime
// to the latest, and the seconds that a few states before it lasted, newest first. It is
// a bare list because every report repeats it.
// +listType=atomic
type ChangeLog []int64

// FieldManager is a managed-fields entry of a NodeConfig's status, without the
// parts that are the same in all of them.
type FieldManager struct {
	// name is the field manager.
	// +optional
	Name string `json:"name,omitempty"`

	// operation is Apply or Update.
	// +required
	Operation metav1.ManagedFieldsOperationType `json:"operation"`

	// time is when the manager last changed a field.
	// +optional
	Time *metav1.Time `json:"time,omitempty"`

	// fields are the fields that it owns, in the FieldsV1 format.
	// +required
	// +kubebuilder:pruning:PreserveUnknownFields
	Fields runtime.RawExtension `json:"fields"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// NodeReportList is a list of NodeReports.
type NodeReportList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the NodeReports.
	Items []NodeReport `json:"items"`
}
