package inputs

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// kind is what differs between streams.
type kind interface {
	example() runtime.Object
	// trim drops what is not used, before a whole list piles up.
	trim(metav1.Object)
	// fill puts the changed objects, which are nil for deletions, into the batch.
	// It fails only when ctx ends.
	fill(ctx context.Context, batch *Batch, changed map[string]metav1.Object) error
}

func typed[K comparable, T metav1.Object](changed map[string]metav1.Object, key func(name string) K) map[K]T {
	objects := make(map[K]T, len(changed))
	for name, obj := range changed {
		objects[key(name)], _ = obj.(T)
	}
	return objects
}

type nodeKind struct{}

func (nodeKind) example() runtime.Object { return &corev1.Node{} }

func (nodeKind) trim(obj metav1.Object) {
	node := obj.(*corev1.Node)
	node.ManagedFields = nil
	node.Status = corev1.NodeStatus{
		Addresses: node.Status.Addresses,
		NodeInfo:  corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID},
		Conditions: slices.DeleteFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type != corev1.NodeReady && !slices.Contains(maintenance.ConditionTypes, condition.Type)
		}),
	}
}

func (nodeKind) fill(_ context.Context, batch *Batch, changed map[string]metav1.Object) error {
	batch.Nodes = typed[string, *corev1.Node](changed, func(name string) string { return name })
	return nil
}

type reportKind struct{}

func (reportKind) example() runtime.Object { return &statev1alpha1.NodeReport{} }

// trim empties a report that cannot be decoded. Its metadata stays, so that the
// node's next report replaces it.
func (reportKind) trim(obj metav1.Object) {
	report := obj.(*statev1alpha1.NodeReport)
	report.ManagedFields = nil
	if tolerant.DecodeError(report) != nil {
		report.Spec = statev1alpha1.NodeReportSpec{NodeName: report.Spec.NodeName}
	}
}

func (reportKind) fill(_ context.Context, batch *Batch, changed map[string]metav1.Object) error {
	batch.Reports = typed[types.UID, *statev1alpha1.NodeReport](changed, func(name string) types.UID { return types.UID(name) })
	return nil
}

type podKind struct{ namespace string }

func (podKind) example() runtime.Object { return &corev1.Pod{} }

func (podKind) trim(obj metav1.Object) {
	pod := obj.(*corev1.Pod)
	pod.ManagedFields = nil
	pod.Spec, pod.Status = corev1.PodSpec{NodeName: pod.Spec.NodeName}, corev1.PodStatus{Phase: pod.Status.Phase}
}

func (k podKind) fill(_ context.Context, batch *Batch, changed map[string]metav1.Object) error {
	batch.Pods = typed[types.NamespacedName, *corev1.Pod](changed, func(name string) types.NamespacedName {
		return types.NamespacedName{Namespace: k.namespace, Name: name}
	})
	return nil
}
