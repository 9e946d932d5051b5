package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

func (e *exam) checkServer(ctx context.Context, f *findings) {
	e.checkReplicas(ctx, f)
	e.checkLeader(ctx, f)
}

func (e *exam) checkReplicas(ctx context.Context, f *findings) {
	name := "the Deployment " + e.namespace + "/" + installed.Server
	// The API's own answer decides whether a missing replica is an outage.
	status := Warning
	if e.server.err != nil {
		status = Problem
	}
	switch err := e.deployment.err; {
	case apierrors.IsNotFound(err):
		f.add(status, applyAgain, "%s is missing", name)
		return
	case err != nil:
		f.failed(name, err)
		return
	}
	deployment := e.deployment.value
	wanted := ptr.Deref(deployment.Spec.Replicas, 1)
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			f.add(status, "change the quota or the admission policy that refuses it", "a replica cannot be created: %s", condition.Message)
		}
	}
	switch ready := deployment.Status.ReadyReplicas; {
	case wanted == 0:
		f.add(status, fmt.Sprintf("kubectl -n %s scale deployment %s --replicas=2", e.namespace, installed.Server), "%s is scaled to zero", name)
	case deployment.Status.ObservedGeneration == 0: // No controller has written its status.
	case ready < wanted:
		f.add(status, fmt.Sprintf("see kubectl -n %s describe pods", e.namespace), "%d of %d replicas are ready", ready, wanted)
	default:
		f.ok("%d of %d replicas are ready", ready, wanted)
	}
	e.checkPods(ctx, f, status, e.namespace, installed.NameLabel+"="+installed.Server)
}

func (e *exam) checkLeader(ctx context.Context, f *findings) {
	lease, err := e.kube.CoordinationV1().Leases(e.namespace).Get(ctx, installed.Lease, metav1.GetOptions{})
	held := false
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") != "" {
		// A Lease that looks current by this machine's clock saves the wait for a renewal.
		held = lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time).Abs() < installed.Duration(lease)
		if !held {
			held, err = installed.IsRenewed(ctx, e.kube, lease)
		}
	}
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		f.failed("the Lease "+e.namespace+"/"+installed.Lease, err)
	case held:
		f.ok("%s is the leader", *lease.Spec.HolderIdentity)
	default:
		f.add(Problem, fmt.Sprintf("get a replica ready, with its rights; see kubectl -n %s logs deployment/%s", e.namespace, installed.Server),
			"no replica is the leader, so no edit rolls out")
	}
}

// checkPods adds a finding for each reason for which Pods are not ready.
func (e *exam) checkPods(ctx context.Context, f *findings, status Status, namespace, selector string) {
	pods, err := e.kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		f.failed("the Pods in "+namespace, err)
		return
	}
	names, first := map[string][]string{}, map[string]trouble{}
	for i := range pods.Items {
		if t := troubleOf(&pods.Items[i]); t.reason != "" {
			names[t.reason], first[t.reason] = append(names[t.reason], pods.Items[i].Name), cmp.Or(first[t.reason], t)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		f.add(status, first[reason].remedy, "Pods are not ready (%s): %s", strings.TrimSuffix(reason+": "+first[reason].message, ": "), sample(names[reason]))
	}
}

type trouble struct{ reason, message, remedy string }

// troubleOf returns no reason for a Pod that is ready or is ending.
func troubleOf(pod *corev1.Pod) trouble {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return trouble{}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return trouble{condition.Reason, condition.Message, "add a node that fits, or change the Pod's tolerations, affinity or requests"}
		}
	}
	logs := fmt.Sprintf("fix the error in kubectl -n %s logs %s", pod.Namespace, pod.Name)
	for _, container := range pod.Status.ContainerStatuses {
		waiting, last := container.State.Waiting, container.LastTerminationState.Terminated
		switch {
		case container.Ready:
		case last != nil && last.Reason == "OOMKilled":
			return trouble{last.Reason, "", "raise the container's memory limit"}
		case waiting == nil:
			return trouble{"the readiness probe fails", "", logs}
		case strings.Contains(waiting.Reason, "Image"):
			return trouble{waiting.Reason, container.Image, "push the image to a registry that the nodes can pull from, and name it in the manifests or the chart's values"}
		case waiting.Reason == "CrashLoopBackOff":
			return trouble{waiting.Reason, "", logs + " --previous"}
		default:
			return trouble{waiting.Reason, waiting.Message, fmt.Sprintf("if this lasts, fix what the events in kubectl -n %s describe pod %s name", pod.Namespace, pod.Name)}
		}
	}
	return trouble{}
}
