package nodestate

import (
	"time"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// IsLost reports whether the report, which may be nil, is that of an agent whose
// heartbeats have stopped.
func IsLost(report *nodeconfigv1alpha1.ComponentStatus) bool {
	return report != nil && report.LostSince != nil
}

// LostText describes a report for which IsLost is true.
func LostText(report *nodeconfigv1alpha1.ComponentStatus) string {
	return "the agent is lost since " + report.LostSince.UTC().Format(time.RFC3339) + "; it has stopped, or cannot reach kube-apiserver"
}
