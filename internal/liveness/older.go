package liveness

import (
	"slices"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// MayBeReplaced reports whether an agent that knows no heartbeats, and that has opened a
// watch on the node, may have taken over a report that promises them. started is false
// if the watch resumes an earlier one.
func MayBeReplaced(reports []v1alpha1.ComponentStatus, started bool) bool {
	promises := slices.ContainsFunc(reports, func(report v1alpha1.ComponentStatus) bool { return report.Heartbeats })
	hasOwnReport := slices.ContainsFunc(reports, func(report v1alpha1.ComponentStatus) bool { return !report.Heartbeats })
	return promises && (started || !hasOwnReport)
}

// Reclaim changes a report for which MayBeReplaced holds, so that its agent has to
// show whether it sends heartbeats. served is the node's spec.
//
// An older agent cannot see the promise, and writes only if a field that it knows
// differs. So appliedHash is removed where it only repeats observedHash. Whichever agent
// now has the component writes its report again, and one that is dead stays lost. If no
// field can go, or the agent may have no result to send, the promise goes instead, and
// an agent that sends heartbeats renews it.
func Reclaim(report *v1alpha1.ComponentStatus, served []v1alpha1.Component) {
	inStep := report.Result == v1alpha1.ResultApplied && slices.ContainsFunc(served, func(c v1alpha1.Component) bool {
		return c.Name == report.Name && c.Hash == report.ObservedHash
	})
	switch {
	case !report.Heartbeats:
	case inStep && (report.AppliedHash == report.ObservedHash || report.AppliedHash == ""):
		report.AppliedHash = ""
	default:
		report.Heartbeats, report.LostSince = false, nil
	}
}
