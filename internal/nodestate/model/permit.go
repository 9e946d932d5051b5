package model

import (
	"fmt"
	"regexp"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:`)

// DescribePermit says which phase a node's permit is in, or what the node waits for and until when.
func DescribePermit(status configv1alpha1.NodePermitStatus) string {
	text, until := fmt.Sprintf("waits for a permit (%s): %s", status.Reason, status.Message), "; until "
	if status.Phase != "" {
		text, until = fmt.Sprintf("holds a permit (%s): %s", status.Phase, status.Message), "; times out at "
	}
	// Most messages have the time already, some in the zone of a window.
	if status.Until == nil || timestamp.MatchString(status.Message) {
		return text
	}
	return text + until + status.Until.UTC().Format(time.RFC3339)
}

// permitCause returns "" unless the node holds a permit for the component, or waits for one.
func permitCause(snapshot *Snapshot, node *Node, component string) string {
	for _, config := range snapshot.ConfigsOf(component) {
		for _, status := range ProgressOf(config.ClusterConfig).Permits {
			if status.NodeName == node.Facts.Name {
				return "this node " + DescribePermit(status)
			}
		}
	}
	// A config's status lists only the first nodes.
	if report := node.Report(component); report != nil && report.Needs != nil {
		return fmt.Sprintf("the agent needs a permit (%s); see kubectl nodeconfig maintenance", report.Needs.Disruption)
	}
	return ""
}
