package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// Only the leader reports these.
var (
	heldPermits = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "nodeconfig_permits", Help: "Nodes that hold a permit. The phase is Overdue for those past their reboot timeout.",
	}, []string{"phase"})
	waitingForPermit = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "nodeconfig_permit_waiting_nodes", Help: "Nodes with a change that needs a permit, by what they wait for.",
	}, []string{"reason"})
	maintenanceSteps = metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "nodeconfig_maintenance_steps_total", Help: "Steps of maintenance, by the reason of their Event.",
	}, []string{"step"})
	evictions = metrics.NewCounter(&metrics.CounterOpts{Name: "nodeconfig_evictions_total", Help: "Pods that drains have evicted."})

	registerMaintenanceMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(heldPermits, waitingForPermit, maintenanceSteps, evictions) })
)

func resetMaintenanceMetrics() {
	heldPermits.Reset()
	waitingForPermit.Reset()
}

func nodeReference(name string, uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: uid}
}

// announce records the Events and the metrics of a decision.
func (m *maintainer) announce(last, next *decision) {
	event := func(node statev1alpha1.NodeID, kind, reason, message string) {
		m.recorder.Event(nodeReference(next.objects[node].Name(), next.objects[node].NodeUID), kind, reason, message)
	}
	for _, e := range next.Events {
		kind := corev1.EventTypeNormal
		if e.Reason == maintenance.EventDrainTimedOut || e.Reason == maintenance.EventNotBack {
			kind = corev1.EventTypeWarning
		}
		event(e.Node.ID, kind, string(e.Reason), e.Message)
		maintenanceSteps.WithLabelValues(string(e.Reason)).Inc()
	}
	phases := map[string]float64{"Overdue": 0, string(statev1alpha1.PermitDraining): 0, string(statev1alpha1.PermitApplying): 0, string(statev1alpha1.PermitSoaking): 0}
	reasons := map[maintenance.WaitReason]float64{}
	for id, standing := range next.Standings {
		if permit := standing.Permit; permit != nil && permit.Overdue {
			phases["Overdue"]++
		} else if permit != nil {
			phases[string(permit.Phase)]++
		}
		if standing.Wait == nil {
			continue
		}
		reasons[standing.Wait.Reason]++
		if was := last.Standings[id]; len(standing.Needs) > 0 && (len(was.Needs) == 0 || was.Wait == nil || was.Wait.Reason != standing.Wait.Reason) {
			event(id, corev1.EventTypeNormal, "WaitingForPermit", standing.Wait.Message)
		}
	}
	for phase, count := range phases {
		heldPermits.WithLabelValues(phase).Set(count)
	}
	for _, standing := range last.Standings {
		if standing.Wait != nil {
			reasons[standing.Wait.Reason] += 0 // so that a reason which no node has any more is set to zero
		}
	}
	for reason, count := range reasons {
		waitingForPermit.WithLabelValues(string(reason)).Set(count)
	}
}

func (m *maintainer) readPolicies(ctx context.Context) error {
	list, err := tolerant.MaintenancePolicies(m.own).List(ctx, metav1.ListOptions{})
	switch {
	case isNotInstalled(err):
		m.policyObjects, m.access.noPolicies = nil, true
	case err != nil:
		return fmt.Errorf("listing MaintenancePolicies: %w", err)
	default:
		m.policyObjects, m.access.noPolicies = list.Items, false
	}
	return nil
}

// updatePolicies writes the status of each policy.
func (m *maintainer) updatePolicies(ctx context.Context, d *decision) error {
	var errs []error
	for i := range m.policyObjects {
		policy := &m.policyObjects[i]
		group := d.Groups[slices.IndexFunc(d.Groups, func(g *maintenance.Group) bool { return g.Policy.Name == policy.Name })]
		status, summary := d.Summarize(group)
		status.ObservedGeneration, status.Conditions = policy.Generation, slices.Clone(policy.Status.Conditions)
		verdict{summary.Condition, summary.Reason, summary.Message}.setIn(&status.Conditions, policy.Generation)
		if equality.Semantic.DeepEqual(status, policy.Status) {
			continue
		}
		patch, err := statusPatch(policy, &status)
		if err != nil {
			return err
		}
		updated, err := tolerant.MaintenancePolicies(m.own).Patch(ctx, policy.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: name}, "status")
		if err == nil {
			*policy = *updated
		} else if ignoreNotFound(err) != nil {
			errs = append(errs, fmt.Errorf("writing the status of MaintenancePolicy %s: %w", policy.Name, err))
		}
	}
	return errors.Join(errs...)
}
