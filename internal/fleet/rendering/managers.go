package rendering

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// ManagedFields returns the managed fields that a stored report stands for.
func ManagedFields(report *statev1alpha1.NodeReportSpec) []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	latest := latestTransition(report.Components)
	for _, manager := range report.Managers {
		fields := &metav1.FieldsV1{}
		fields.SetRawBytes(manager.Fields.Raw)
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manager.Name, Operation: manager.Operation, Time: cmp.Or(manager.Time, latest),
			APIVersion: nodeconfigv1alpha1.SchemeGroupVersion.String(), Subresource: "status",
			FieldsType: "FieldsV1", FieldsV1: fields,
		})
	}
	return entries
}

// Managers returns the managed fields of a NodeConfig as a report stores them.
func Managers(config *nodeconfigv1alpha1.NodeConfig) []statev1alpha1.FieldManager {
	var managers []statev1alpha1.FieldManager
	latest := latestTransition(config.Status.Components)
	for _, entry := range config.ManagedFields {
		if entry.FieldsV1 == nil {
			continue
		}
		if entry.Time != nil && latest != nil && entry.Time.Unix() == latest.Unix() {
			entry.Time = nil
		}
		managers = append(managers, statev1alpha1.FieldManager{
			Name: entry.Manager, Operation: entry.Operation, Time: entry.Time, Fields: runtime.RawExtension{Raw: entry.FieldsV1.GetRawBytes()},
		})
	}
	return managers
}

func latestTransition(reports []nodeconfigv1alpha1.ComponentStatus) (latest *metav1.Time) {
	for i := range reports {
		if at := reports[i].LastTransitionTime; latest == nil || latest.Before(at) {
			latest = at
		}
	}
	return latest
}
