package reconciler

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// objectClient is what the reconciler needs of the client of a kind.
type objectClient[Object, List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (Object, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

func newInformer[Object, List runtime.Object](c *controller, client objectClient[Object, List], example Object) cache.SharedIndexInformer {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
	return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, c.own), example, 0, nil)
}

// isOutdated reports whether the object is known to be no newer than the one at hand.
func isOutdated(object, atHand metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), atHand.GetResourceVersion())
	return err == nil && order <= 0
}

// finalizerPatch returns a merge patch that adds or removes the finalizer, or nil if there is nothing to do.
func finalizerPatch(object metav1.Object, finalizer string, present bool) ([]byte, error) {
	if slices.Contains(object.GetFinalizers(), finalizer) == present {
		return nil, nil
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion = object.GetResourceVersion()
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(f string) bool { return f == finalizer })
	if present {
		patch.Metadata.Finalizers = append(patch.Metadata.Finalizers, finalizer)
	}
	return json.Marshal(patch)
}

// statusPatch returns a JSON Patch. A patch leaves the spec exactly as the user wrote
// it. The resourceVersion keeps a status from landing on a spec that it does not describe.
func statusPatch[Status configv1alpha1.ClusterConfigStatus | configv1alpha1.ConditionsStatus | configv1alpha1.MaintenancePolicyStatus](object metav1.Object, status *Status) ([]byte, error) {
	encoded, err := json.Marshal(status)
	return fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		object.GetResourceVersion(), encoded), err
}

// verdict is the state of an object, as its three kstatus conditions show it.
type verdict struct {
	// condition is the one that is true. It is empty if none is.
	condition       string
	reason, message string
}

// setIn sets the conditions. Ready always has the message, because kubectl get shows it.
func (v verdict) setIn(conditions *[]metav1.Condition, generation int64) {
	for _, kind := range []string{configv1alpha1.ConditionReady, configv1alpha1.ConditionReconciling, configv1alpha1.ConditionStalled} {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: v.reason, ObservedGeneration: generation}
		if kind == v.condition {
			condition.Status = metav1.ConditionTrue
		}
		if kind == v.condition || kind == configv1alpha1.ConditionReady {
			condition.Message = v.message
		}
		meta.SetStatusCondition(conditions, condition)
	}
}

// patchFor returns the patch that gives the object this status, or nil if it has it.
func (v verdict) patchFor(object metav1.Object, old configv1alpha1.ConditionsStatus) ([]byte, error) {
	status := configv1alpha1.ConditionsStatus{ObservedGeneration: object.GetGeneration(), Conditions: slices.Clone(old.Conditions)}
	v.setIn(&status.Conditions, status.ObservedGeneration)
	if status.ObservedGeneration == old.ObservedGeneration && slices.Equal(status.Conditions, old.Conditions) {
		return nil, nil
	}
	return statusPatch(object, &status)
}
