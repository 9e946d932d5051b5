package uninstall

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/cordon"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

const (
	fieldManager      = "kubectl-nodeconfig"
	defaultStartupKey = "nodeconfig.dev/unconfigured"
)

func isMarked(node *corev1.Node) bool { return node.Annotations[maintenance.PermitAnnotation] != "" }

func (u *Uninstaller) inspectNodes(ctx context.Context, p *Plan) error {
	taintKey := defaultStartupKey
	for _, o := range ofResource(p.objects, deployments) {
		deployment, err := u.kube.AppsV1().Deployments(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		taintKey = cmp.Or(installed.ServerFlag(deployment, "startup-taint-key"), taintKey)
	}
	nodes, err := u.own.Nodes(ctx)
	if err != nil {
		return err
	}
	var tainted []string
	for _, node := range nodes {
		if isMarked(&node) {
			p.marked = append(p.marked, node.Name)
		}
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == taintKey }) {
			tainted = append(tainted, node.Name)
		}
	}
	if len(tainted) > 0 {
		p.warn("the startup taint stays on %s; once a node may run workloads, remove it with: kubectl taint node NAME %s-", terminal.Sample(tainted, len(tainted)), taintKey)
	}
	return nil
}

// serves reports whether a server may still be at work on the objects of a resource. Once
// the APIService is gone that work has been cut short, so a second run is not held up.
func (p *Plan) serves(name string) bool {
	return len(ofResource(p.objects, apiServices)) > 0 && slices.ContainsFunc(p.stored, func(r resource) bool { return r.Resource == name })
}

// inspectRollouts finds the rollouts that an uninstall would cut short.
func (u *Uninstaller) inspectRollouts(ctx context.Context, p *Plan) error {
	if !p.serves("clusterconfigs") {
		return nil
	}
	configs, err := u.own.Configs(ctx)
	if err != nil {
		return err
	}
	var unfinished []string
	for i := range configs {
		if model.ProgressOf(&configs[i]).Phase == model.Progressing {
			unfinished = append(unfinished, configs[i].Name)
		}
	}
	if len(unfinished) > 0 {
		p.warn("the rollout of %s has not finished, so its nodes may keep different configs", terminal.Sample(unfinished, len(unfinished)))
	}
	return nil
}

// CheckPermits returns an error if an agent is using a permit now, unless the plan is forced.
func (u *Uninstaller) CheckPermits(ctx context.Context, p *Plan) error {
	if p.Force || !p.serves("permitledgers") || !p.serves("maintenancepolicies") {
		return nil
	}
	_, ledger, err := u.own.Maintenance(ctx)
	if ledger == nil {
		return err
	}
	var busy []string
	for _, permit := range ledger.Spec.Permits {
		if permit.Phase == statev1alpha1.PermitApplying {
			busy = append(busy, permit.NodeName)
		}
	}
	if len(busy) == 0 {
		return nil
	}
	return fmt.Errorf("maintenance is in progress on %s, which may yet reboot; pause the MaintenancePolicies and wait until "+
		"kubectl nodeconfig maintenance shows no permit, or use --force to uncordon anyway", terminal.Sample(busy, len(busy)))
}

// uncordon lists the Nodes again, because the server may have marked one since the plan.
func (u *Uninstaller) uncordon(ctx context.Context, progress Progress) error {
	nodes, err := u.own.Nodes(ctx)
	if err != nil {
		return err
	}
	marker := cordon.Marker{Nodes: u.kube.CoreV1().Nodes(), FieldManager: fieldManager}
	for _, listed := range nodes {
		if !isMarked(&listed) {
			continue
		}
		progress("Removing the marks of maintenance from " + listed.Name)
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			node, err := marker.Nodes.Get(ctx, listed.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			return marker.Unmark(ctx, node)
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("%s: %w", listed.Name, err)
		}
	}
	return nil
}

// releaseStrandedPods removes the terminating Pods of a namespace whose kubelet is gone, and would never confirm that.
func (u *Uninstaller) releaseStrandedPods(ctx context.Context, namespace string) error {
	pods, err := u.kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	pods.Items = slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil || pod.Spec.NodeName == "" })
	if len(pods.Items) == 0 {
		return nil
	}
	nodes, err := u.own.Nodes(ctx)
	if err != nil {
		return err
	}
	hasKubelet := map[string]bool{}
	for _, node := range nodes {
		hasKubelet[node.Name] = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionUnknown
		})
	}
	for _, pod := range pods.Items {
		if hasKubelet[pod.Spec.NodeName] {
			continue
		}
		if err := u.kube.CoreV1().Pods(namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
