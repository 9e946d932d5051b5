package cordon

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"nodeconfig.dev/nodeconfig/internal/maintenance"
)

// cordon stands for the cordon in maintenance.UndoAnnotation.
const cordon = "cordon"

// autoscalerAnnotations keep autoscalers from removing a node that looks unused.
var autoscalerAnnotations = []string{"cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"}

// Marker sets and removes the marks of a permit.
type Marker struct {
	Nodes        corev1client.NodeInterface
	FieldManager string
}

// Mark cordons the node for a permit and sets its conditions. It fails with a conflict
// if the Node has changed since it was read.
func (m Marker) Mark(ctx context.Context, node *corev1.Node, permitID string, drained bool) error {
	next, undo := node.DeepCopy(), strings.Fields(node.Annotations[maintenance.UndoAnnotation])
	if !node.Spec.Unschedulable {
		next.Spec.Unschedulable, undo = true, append(undo, cordon)
	}
	for _, key := range autoscalerAnnotations {
		if _, found := node.Annotations[key]; !found {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, "true")
			undo = append(undo, key)
		}
	}
	slices.Sort(undo)
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, maintenance.UndoAnnotation, strings.Join(slices.Compact(undo), " "))
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, maintenance.PermitAnnotation, permitID)
	// The annotation is set first and removed last, because it is how leftovers are found.
	node, err := m.patch(ctx, node, next)
	if err != nil {
		return fmt.Errorf("cordoning the Node: %w", err)
	}
	progress := corev1.NodeDrainInProgress
	if drained {
		progress = corev1.NodeDrained
	}
	_, err = m.setConditions(ctx, node, corev1.NodeMaintenanceInProgress, progress)
	return err
}

// Unmark undoes what Mark did, and nothing that others have done.
func (m Marker) Unmark(ctx context.Context, node *corev1.Node) error {
	node, err := m.setConditions(ctx, node)
	if err != nil {
		return err
	}
	next := node.DeepCopy()
	for _, item := range strings.Fields(node.Annotations[maintenance.UndoAnnotation]) {
		if item == cordon {
			next.Spec.Unschedulable = false
		} else if slices.Contains(autoscalerAnnotations, item) {
			delete(next.Annotations, item)
		}
	}
	delete(next.Annotations, maintenance.UndoAnnotation)
	delete(next.Annotations, maintenance.PermitAnnotation)
	if _, err := m.patch(ctx, node, next); err != nil {
		return fmt.Errorf("uncordoning the Node: %w", err)
	}
	return nil
}

// setConditions makes these the only conditions of ours. One that another tool has set to true stays theirs.
func (m Marker) setConditions(ctx context.Context, node *corev1.Node, wanted ...corev1.NodeConditionType) (*corev1.Node, error) {
	next := node.DeepCopy()
	next.Status.Conditions = slices.DeleteFunc(next.Status.Conditions, func(c corev1.NodeCondition) bool {
		if slices.Contains(wanted, c.Type) {
			return c.Status != corev1.ConditionTrue
		}
		return c.Reason == maintenance.ConditionReason
	})
	for _, kind := range wanted {
		if !slices.ContainsFunc(next.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }) {
			next.Status.Conditions = append(next.Status.Conditions, corev1.NodeCondition{
				Type: kind, Status: corev1.ConditionTrue, Reason: maintenance.ConditionReason, Message: "see kubectl nodeconfig maintenance",
				LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			})
		}
	}
	node, err := m.patch(ctx, node, next, "status")
	if err != nil {
		return nil, fmt.Errorf("setting the Node's conditions: %w", err)
	}
	return node, nil
}

// patch writes the difference, if there is one, with the resourceVersion as a precondition.
func (m Marker) patch(ctx context.Context, old, next *corev1.Node, subresource ...string) (*corev1.Node, error) {
	base := old.DeepCopy()
	base.ResourceVersion = "" // so that the patch has it
	before, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	after, err := json.Marshal(next)
	if err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, corev1.Node{})
	if err != nil || string(patch) == fmt.Sprintf(`{"metadata":{"resourceVersion":%q}}`, old.ResourceVersion) {
		return old, err
	}
	return m.Nodes.Patch(ctx, old.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: m.FieldManager}, subresource...)
}
