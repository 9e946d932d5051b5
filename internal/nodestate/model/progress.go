package model

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// Phase says whether a rollout is still in progress, or how it ended.
type Phase string

// Every phase but Progressing ends a wait.
const (
	Progressing Phase = "Progressing"
	Complete    Phase = "Complete"
	// Stalled means held or failed.
	Stalled Phase = "Stalled"
	// Degraded means rolled out, but blocked or failing on some node.
	Degraded Phase = "Degraded"
)

// Progress is how far the rollout of a config's current spec has advanced.
type Progress struct {
	Name     string `json:"name"`
	Phase    Phase  `json:"phase"`
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Revision string `json:"revision,omitempty"`
	// RolloutID, Stage and WaitingUntil are those of the config's status.
	RolloutID    string       `json:"rolloutID,omitempty"`
	Stage        string       `json:"stage,omitempty"`
	WaitingUntil *metav1.Time `json:"waitingUntil,omitempty"`
	configv1alpha1.NodeCounts
	// Waiting counts the selected nodes that have not tried the spec yet.
	Waiting  int32                    `json:"waiting"`
	Failures []configv1alpha1.Failure `json:"failures,omitempty"`
	// Permits are the nodes that hold a permit or wait for one.
	Permits []configv1alpha1.NodePermitStatus `json:"permits,omitempty"`
}

// ProgressOf returns the progress in a config's status. It ignores a status about
// an earlier spec. An undecodable config is Stalled, unless it is being deleted.
func ProgressOf(config *configv1alpha1.ClusterConfig) Progress {
	p := progressInStatus(config)
	if err := tolerant.DecodeError(config); err != nil && config.DeletionTimestamp == nil {
		p.Phase, p.Reason = Stalled, configv1alpha1.ReasonInvalid
		p.Message = "the ClusterConfig cannot be decoded; correct the field: " + err.Error()
	}
	return p
}

func progressInStatus(config *configv1alpha1.ClusterConfig) Progress {
	status := &config.Status
	p := Progress{Name: config.Name, Phase: Progressing, Reason: "NotObserved", Message: "waiting for the reconciler to see the current spec"}
	ready := meta.FindStatusCondition(status.Conditions, configv1alpha1.ConditionReady)
	if ready == nil || status.ObservedGeneration < config.Generation {
		return p
	}
	p.Reason, p.Message, p.Revision, p.Failures = ready.Reason, ready.Message, status.UpdateRevision, status.Failures
	p.RolloutID, p.Stage, p.WaitingUntil, p.Permits = status.RolloutID, status.Stage, status.WaitingUntil, status.Permits
	p.Message = strings.TrimPrefix(p.Message, strings.ToLower(p.Reason)+": ") // the two are printed together
	p.NodeCounts = ptr.Deref(status.Nodes, configv1alpha1.NodeCounts{})
	p.Waiting = max(0, p.Selected-p.Updated-p.InFlight)
	switch {
	case meta.IsStatusConditionTrue(status.Conditions, configv1alpha1.ConditionStalled):
		// Until a rollout has failed, its failed nodes count as updated.
		p.Phase, p.Waiting = Stalled, max(0, p.Waiting-p.Failed)
	case meta.IsStatusConditionTrue(status.Conditions, configv1alpha1.ConditionReconciling):
	case ready.Status == metav1.ConditionTrue:
		p.Phase = Complete
	default:
		p.Phase = Degraded
	}
	return p
}

// MayRecover reports whether the config is only Degraded because of failures of earlier
// configs, on nodes that have not reported on their current one yet.
func (p Progress) MayRecover() bool {
	return p.Reason == configv1alpha1.ReasonNodesFailing && len(p.Failures) > 0 &&
		!slices.ContainsFunc(p.Failures, func(failure configv1alpha1.Failure) bool { return !failure.Outdated })
}

// Withdrawn returns the progress of the config once its deletion has finished.
func (p Progress) Withdrawn() Progress {
	return Progress{
		Name: p.Name, Phase: Complete, Reason: "Withdrawn", Message: "the config is deleted",
		NodeCounts: configv1alpha1.NodeCounts{Selected: p.Selected, Updated: p.Selected},
	}
}
