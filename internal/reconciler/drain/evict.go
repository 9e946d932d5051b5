package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
)

const (
	serverLabel, serverName = "app.kubernetes.io/name", "nodeconfig-apiserver"
	// replicaStartup is how long a drain waits for a new replica, so that it can evict the last old one.
	replicaStartup = 2 * time.Minute
	// maxMessage keeps the ledger small, whatever a webhook answers.
	maxMessage = 400
)

// Drainer drains nodes. It is safe for concurrent use.
type Drainer struct {
	Client kubernetes.Interface
	// ServerNamespace has the server's own Pods.
	ServerNamespace string
	// Evicted is called for each accepted eviction.
	Evicted func()

	// replicas makes counting the server's replicas and evicting one a single step.
	replicas sync.Mutex
}

// Pods returns the Pods that a drain of the node concerns.
func (d *Drainer) Pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	list, err := d.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, fmt.Errorf("listing the node's Pods: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		owner := metav1.GetControllerOf(&pod)
		return mirror || owner != nil && owner.Kind == "DaemonSet" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	}), nil
}

// Evict asks once for the eviction of each Pod, unless one that waitsFor selects is
// still there. It returns what is most in the way, or nil if the node is drained.
func (d *Drainer) Evict(ctx context.Context, pods []corev1.Pod, nodeReady bool, waitsFor func(labels map[string]string) bool) *statev1alpha1.DrainBlocker {
	for i := range pods {
		if pod := &pods[i]; pod.DeletionTimestamp == nil && waitsFor(pod.Labels) {
			return Blocker(maintenance.WaitForPods, "waiting for Pod %s to finish", nameOf(pod))
		}
	}
	var refused, terminating *statev1alpha1.DrainBlocker
	for i := range pods {
		pod := &pods[i]
		if pod.DeletionTimestamp == nil {
			evicted, blocker := d.evictUnlessLastReplica(ctx, pod)
			if refused = cmp.Or(refused, blocker); !evicted {
				continue
			}
		}
		// Without a kubelet, an evicted Pod never goes.
		if nodeReady && terminating == nil {
			terminating = Blocker(maintenance.WaitPodTerminating, "waiting for Pod %s to terminate", nameOf(pod))
		}
	}
	return cmp.Or(refused, terminating)
}

func (d *Drainer) evictUnlessLastReplica(ctx context.Context, pod *corev1.Pod) (evicted bool, _ *statev1alpha1.DrainBlocker) {
	if pod.Namespace != d.ServerNamespace || pod.Labels[serverLabel] != serverName || !isReady(pod) {
		return d.evict(ctx, pod)
	}
	d.replicas.Lock()
	defer d.replicas.Unlock()
	list, err := d.Client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{LabelSelector: serverLabel + "=" + serverName})
	if err != nil {
		return false, Blocker(maintenance.WaitDrainError, "listing the server's Pods: %v", err)
	}
	var starting *statev1alpha1.DrainBlocker
	for i := range list.Items {
		switch other := &list.Items[i]; {
		case other.UID == pod.UID || other.DeletionTimestamp != nil:
		case isReady(other):
			return d.evict(ctx, pod)
		case other.Spec.NodeName != "" && other.Spec.NodeName != pod.Spec.NodeName && time.Since(other.CreationTimestamp.Time) < replicaStartup:
			starting = Blocker(maintenance.WaitPodTerminating, "waiting for Pod %s to be ready, so that it can take over from %s", nameOf(other), pod.Name)
		}
	}
	return false, starting
}

func (d *Drainer) evict(ctx context.Context, pod *corev1.Pod) (evicted bool, _ *statev1alpha1.DrainBlocker) {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
	}
	// The typed client would sleep and retry when a PodDisruptionBudget refuses.
	err := d.Client.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
	switch {
	case err == nil:
		d.Evicted()
		return true, nil
	case apierrors.IsNotFound(err):
		return false, nil
	case refused:
		return false, Blocker(maintenance.WaitDisruptionBudget, "a PodDisruptionBudget keeps Pod %s: %s", nameOf(pod), cause.Message)
	}
	return false, Blocker(maintenance.WaitDrainError, "evicting Pod %s: %v", nameOf(pod), err)
}

// Blocker returns a blocker with a message of bounded length.
func Blocker(reason maintenance.WaitReason, format string, args ...any) *statev1alpha1.DrainBlocker {
	return &statev1alpha1.DrainBlocker{Reason: string(reason), Message: fmt.Sprintf("%.*s", maxMessage, fmt.Sprintf(format, args...))}
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
