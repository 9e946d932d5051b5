package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
)

const (
	// nodesPerPermit makes the budget of permits smaller than the number of nodes that need one.
	nodesPerPermit = 30
	// downTime is how long a node that reboots is NotReady.
	downTime      = 200 * time.Millisecond
	retryInterval = 200 * time.Millisecond
)

// needsReboot is true for every tenth node.
func needsReboot(node string) bool { return strings.HasSuffix(node, "5") }

// allowPermits sets the budget of the MaintenancePolicy for all nodes.
func (s *soak) allowPermits(ctx context.Context, budget int) error {
	policy := fmt.Appendf(nil, `{"apiVersion":%q,"kind":"MaintenancePolicy","metadata":{"name":%q},"spec":{"maxUnavailable":%d}}`,
		configv1alpha1.SchemeGroupVersion, configName, budget)
	return s.box.Client.ConfigV1alpha1().RESTClient().Patch(types.ApplyPatchType).Resource("maintenancepolicies").Name(configName).
		Param("fieldManager", "user").Body(policy).Do(ctx).Error()
}

// reboot makes the Node NotReady for a moment. It keeps trying through faults, until the agent is stopped.
func (s *soak) reboot(ctx context.Context, node string) {
	s.ledger.wentDown(node)
	setReady := func(ready bool) {
		for s.box.SetNodeReady(ctx, node, ready) != nil && ctx.Err() == nil {
			simulated.Pause(ctx, retryInterval)
		}
	}
	setReady(false)
	simulated.Pause(ctx, downTime)
	setReady(true)
}

// awaitUncordoned fails if a cordon outlasts the rollout.
func (s *soak) awaitUncordoned(ctx context.Context) error {
	var left error
	err := wait.PollUntilContextTimeout(ctx, retryInterval, recoveryTime, true, func(ctx context.Context) (bool, error) {
		nodes, err := s.box.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=true", ResourceVersion: "0"})
		if left = err; err == nil && len(nodes.Items) > 0 {
			left = fmt.Errorf("%s is still cordoned", nodes.Items[0].Name)
		}
		return left == nil, nil
	})
	if err != nil {
		return fmt.Errorf("after the rollout: %w", left)
	}
	return nil
}
