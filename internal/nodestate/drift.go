package nodestate

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// HasDrift reports whether the report, which may be nil, lists a difference. Drift
// is no part of a State, so it affects neither Ready nor a rollout.
func HasDrift(report *nodeconfigv1alpha1.ComponentStatus) bool {
	return len(report.Differences()) > 0
}

// ChecksDrift reports whether the report, which may be nil, shows that its agent looks for drift.
func ChecksDrift(report *nodeconfigv1alpha1.ComponentStatus) bool {
	return report != nil && (report.Drift != nil || report.Repairs > 0)
}

// Conditions returns the conditions of the node's NodeConfig. Ready is always the
// first. Drifted is listed only if an agent looks for drift: it would otherwise claim
// what nobody has checked, and change the objects of clients that do not know drift.
// Like Ready, it has the time of the latest result.
func (n Node) Conditions(created metav1.Time) []metav1.Condition {
	ready := n.Ready(created)
	checked := false
	var summaries []string
	for i := range n.Reports {
		report := &n.Reports[i]
		checked = checked || ChecksDrift(report)
		if HasDrift(report) {
			summaries = append(summaries, summarizeDrift(report))
		}
	}
	if !checked {
		return []metav1.Condition{ready}
	}
	drifted := metav1.Condition{
		Type: nodeconfigv1alpha1.ConditionDrifted, Status: metav1.ConditionFalse,
		Reason: nodeconfigv1alpha1.ReasonNoDifferences, LastTransitionTime: ready.LastTransitionTime,
	}
	if len(summaries) > 0 {
		drifted.Status, drifted.Reason, drifted.Message = metav1.ConditionTrue, nodeconfigv1alpha1.ReasonDifferencesFound, strings.Join(summaries, "; ")
	}
	return []metav1.Condition{ready, drifted}
}

func summarizeDrift(report *nodeconfigv1alpha1.ComponentStatus) string {
	differences := report.Differences()
	summary := report.Name + ": " + differences[0].Resource
	if more := len(differences) - 1; more > 0 {
		summary += fmt.Sprintf(" and %d more", more)
	}
	return summary
}
