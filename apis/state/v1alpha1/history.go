package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// HistoryFormatVersion is the newest format of a HistoryRecord that these types can hold.
const HistoryFormatVersion = 1

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Written",type=date,JSONPath=`.spec.time`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[0-9]{10}$')",message="a HistoryRecord is named by its number, in ten digits"

// HistoryRecord has changes in what a batch of nodes ran. Read it with `kubectl
// nodeconfig history`. Records are named by consecutive numbers, so that two
// leaders cannot both write the next one, and a lost one is noticed.
type HistoryRecord struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard object metadata.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the changes. They are not in status, which backups drop.
	// +required
	Spec HistoryRecordSpec `json:"spec"`
}

// HistoryRecordSpec is one batch of changes.
// +structType=atomic
type HistoryRecordSpec struct {
	// formatVersion is the version of the format, or 1 if it is omitted.
	// +optional
	FormatVersion int32 `json:"formatVersion,omitempty"`

	// time is when the record was made. Every change before it is in this record or
	// an earlier one, unless partial is true.
	// +required
	Time metav1.Time `json:"time"`

	// partial is true if later records may have changes from before time.
	// +optional
	Partial bool `json:"partial,omitempty"`

	// pruned is set in the record with which older ones expired.
	// +optional
	Pruned *HistoryHorizon `json:"pruned,omitempty"`

	// changes is a table with one row for each change, as JSON columns compressed with gzip.
	// +required
	Changes []byte `json:"changes"`
}

// HistoryHorizon says which records have expired. Of those, only the last change
// of each node and component is sure to be kept.
type HistoryHorizon struct {
	// record is the number of the last record that has expired.
	// +required
	// +kubebuilder:validation:Minimum=0
	Record int64 `json:"record"`

	// time is when that record was made.
	// +required
	Time metav1.Time `json:"time"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:object:root=true

// HistoryRecordList is a list of HistoryRecords.
type HistoryRecordList struct {
	metav1.TypeMeta `json:",inline"`

	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	// items are the HistoryRecords.
	Items []HistoryRecord `json:"items"`
}
