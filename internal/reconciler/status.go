package reconciler

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// updateStatus falls back on an Event if the status cannot be written, as when
// the config is so close to etcd's size limit that it has no room for one.
func (c *controller) updateStatus(ctx context.Context, m *component, t *tracked, decided *rollout.Status) error {
	err := c.attempt(m, &t.statusFailure, func() error { return c.writeStatus(ctx, m, t, decided) })
	cause := t.statusFailure.announce()
	if cause != "" {
		c.warn(t, "StatusNotStored", "%s; the status would be %s: %s", cause, decided.Reason, decided.Summary)
	}
	return err
}

func (c *controller) writeStatus(ctx context.Context, m *component, t *tracked, decided *rollout.Status) error {
	config := t.object
	old, status := &config.Status, newStatus(config, t.source.Revision, decided)
	if equality.Semantic.DeepEqual(old, status) {
		return nil
	}
	transition := old.ObservedGeneration != status.ObservedGeneration || old.StableRevision != status.StableRevision ||
		old.RolloutID != status.RolloutID || old.Stage != status.Stage ||
		!slices.EqualFunc(old.Conditions, status.Conditions, func(a, b metav1.Condition) bool { return a.Status == b.Status && a.Reason == b.Reason })
	wait := t.pace.delay(status, m.releasedAt, time.Now())
	if !transition && wait > 0 {
		c.queue.AddAfter(task{component: m.name}, wait)
		return nil
	}

	patch, err := statusPatch(config, status)
	if err != nil {
		return err
	}
	if err := c.patchConfig(ctx, m, t, types.JSONPatchType, patch, "status"); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	t.pace.wrote(transition, time.Now())
	c.recordEvents(config, status, decided)
	return nil
}

func newStatus(config *configv1alpha1.ClusterConfig, revision string, decided *rollout.Status) *configv1alpha1.ClusterConfigStatus {
	status := &configv1alpha1.ClusterConfigStatus{
		ObservedGeneration: config.Generation,
		UpdateRevision:     revision,
		StableRevision:     decided.StableRevision,
		RolloutID:          decided.RolloutID,
		Stage:              decided.Stage,
		Nodes:              &decided.Nodes,
		Conflicts:          decided.Conflicts,
		Failures:           decided.Failures,
		Permits:            decided.Permits,
		Conditions:         slices.Clone(config.Status.Conditions),
	}
	if decided.Unestablished && status.StableRevision == "" {
		// After a loss of release state, this is the sign that nodes may run the config.
		status.StableRevision = config.Status.StableRevision
	}
	if !decided.WaitingUntil.IsZero() {
		status.WaitingUntil = &metav1.Time{Time: decided.WaitingUntil.Truncate(time.Second)}
	}
	verdict{conditionOf[decided.State], decided.Reason, decided.Message}.setIn(&status.Conditions, config.Generation)
	conflicted := metav1.Condition{
		Type: configv1alpha1.ConditionConflicted, Status: metav1.ConditionFalse, Reason: configv1alpha1.ReasonNoConflicts, ObservedGeneration: config.Generation,
	}
	if len(decided.Conflicts) > 0 {
		conflicted.Status, conflicted.Reason = metav1.ConditionTrue, configv1alpha1.ReasonConflict
		conflicted.Message = describeConflict(config.Name, decided.Conflicts[0])
	}
	meta.SetStatusCondition(&status.Conditions, conflicted)
	return status
}

// conditionOf has the condition that is true in a state.
var conditionOf = map[rollout.State]string{
	rollout.Ready:       configv1alpha1.ConditionReady,
	rollout.Reconciling: configv1alpha1.ConditionReconciling,
	rollout.Held:        configv1alpha1.ConditionStalled,
	rollout.Failed:      configv1alpha1.ConditionStalled,
}

func describeConflict(config string, conflict configv1alpha1.Conflict) string {
	where := fmt.Sprintf("%d nodes", conflict.NodeCount)
	if conflict.NodeCount == 1 {
		where = "node " + conflict.SampleNodeNames[0]
	}
	if conflict.Path == "" {
		return fmt.Sprintf("%s and %s have different schemas on %s; keep the schema in one config", config, conflict.ClusterConfigName, where)
	}
	return fmt.Sprintf("%s and %s both set %s on %s; make them agree or raise one's priority",
		config, conflict.ClusterConfigName, printable(conflict.Path), where)
}

// printable quotes a path that could break a line of a log or control a terminal.
func printable(path string) string {
	if quoted := fmt.Sprintf("%q", path); quoted[1:len(quoted)-1] != path {
		return quoted
	}
	return path
}

// recordEvents records what differs between the config's stored status and the
// new one. So a restart, which changes no status, records nothing.
func (c *controller) recordEvents(config *configv1alpha1.ClusterConfig, status *configv1alpha1.ClusterConfigStatus, decided *rollout.Status) {
	old := config.Status
	before := meta.FindStatusCondition(old.Conditions, configv1alpha1.ConditionReady)
	isNew := before == nil || before.Reason != decided.Reason || old.UpdateRevision != status.UpdateRevision || old.Stage != status.Stage
	if isNew && decided.Reason != configv1alpha1.ReasonSettling {
		kind := corev1.EventTypeNormal
		if conditionOf[decided.State] == configv1alpha1.ConditionStalled || decided.State == rollout.Degraded {
			kind = corev1.EventTypeWarning
		}
		c.recorder.Eventf(config, kind, decided.Reason, "revision %s: %s", status.UpdateRevision, decided.Summary)
	}

	var recorded []string
	for _, conflict := range status.Conflicts {
		rival := conflict.ClusterConfigName
		known := slices.ContainsFunc(old.Conflicts, func(other configv1alpha1.Conflict) bool {
			return other.ClusterConfigName == rival && other.Path == conflict.Path
		})
		if !known && !slices.Contains(recorded, rival) {
			recorded = append(recorded, rival)
			c.recorder.Event(config, corev1.EventTypeWarning, configv1alpha1.ReasonConflict, describeConflict(config.Name, conflict))
		}
	}
	if len(old.Conflicts) > 0 && len(status.Conflicts) == 0 {
		c.recorder.Event(config, corev1.EventTypeNormal, "ConflictResolved", "no config disagrees with this one any more")
	}
}
