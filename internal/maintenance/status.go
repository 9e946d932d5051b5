package maintenance

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

// maxListed bounds each list in a policy's status.
const maxListed = 20

// Summary is the state of a policy, as its conditions show it.
type Summary struct {
	// Condition is the one that is true: Ready or Stalled.
	Condition       string
	Reason, Message string
}

// Summarize returns the status of one of the outcome's groups, without conditions, and what those should say.
func (o *Outcome) Summarize(g *Group) (configv1alpha1.MaintenancePolicyStatus, Summary) {
	status := configv1alpha1.MaintenancePolicyStatus{Nodes: int32(len(g.Nodes)), Budget: int32(g.Budget)}
	if !g.NextOpening.IsZero() {
		status.NextWindow = new(metav1.NewTime(g.NextOpening))
	}
	add := func(count *int32, list *[]configv1alpha1.MaintenanceNode, node *Node, reason, message string) {
		if *count++; len(*list) < maxListed {
			*list = append(*list, configv1alpha1.MaintenanceNode{Name: node.Facts.Name, Reason: reason, Message: message})
		}
	}
	var overdue string
	for _, node := range g.Nodes {
		standing := o.Standings[node.ID]
		switch reason, message := standing.Describe(); {
		case standing.Permit != nil:
			add(&status.Permits, &status.PermitNodes, node, reason, message)
			if standing.Permit.Overdue && overdue == "" {
				overdue = node.Facts.Name + " is " + message
			}
		case reason != "":
			add(&status.Waiting, &status.WaitingNodes, node, reason, message)
		}
	}
	for _, node := range g.Unavailable {
		add(&status.Unavailable, &status.UnavailableNodes, node, node.Unavailable(), "")
	}
	switch {
	case g.Policy.Err != nil:
		return status, Summary{configv1alpha1.ConditionStalled, configv1alpha1.ReasonInvalid, fmt.Sprintf("permits nothing until this is corrected: %v", g.Policy.Err)}
	case o.Ledger.Off != "":
		return status, Summary{configv1alpha1.ConditionStalled, configv1alpha1.ReasonMaintenanceOff, o.Ledger.Off}
	case overdue != "":
		return status, Summary{configv1alpha1.ConditionStalled, configv1alpha1.ReasonNodeNotBack, overdue}
	case g.Policy.paused:
		return status, Summary{configv1alpha1.ConditionReady, configv1alpha1.ReasonPaused, "paused; " + g.describe(&status)}
	}
	return status, Summary{configv1alpha1.ConditionReady, configv1alpha1.ReasonInForce, g.describe(&status)}
}

func (g *Group) describe(status *configv1alpha1.MaintenancePolicyStatus) string {
	var parts []string
	for _, node := range status.PermitNodes[:min(len(status.PermitNodes), maxNamed)] {
		parts = append(parts, node.Name+" is "+strings.ToLower(node.Reason))
	}
	if len(status.PermitNodes) == 1 {
		parts[0] += ": " + status.PermitNodes[0].Message
	}
	switch {
	case status.Nodes == 0:
		parts = append(parts, "it selects no node")
	case status.Waiting == 1:
		parts = append(parts, status.WaitingNodes[0].Name+" waits: "+status.WaitingNodes[0].Message)
	case status.Waiting > 1:
		parts = append(parts, fmt.Sprintf("%s and %d more wait: %s", status.WaitingNodes[0].Name, status.Waiting-1, status.WaitingNodes[0].Message))
	case status.Unavailable > 0:
		parts = append(parts, "the budget is used by "+g.Users())
	case status.Permits == 0:
		parts = append(parts, "no node holds a permit")
	}
	switch {
	case g.NextOpening.IsZero(), status.Waiting > 0 && status.WaitingNodes[0].Reason == string(WaitWindow):
	case g.Open:
		parts = append(parts, "a window is open")
	default:
		parts = append(parts, "the next window opens at "+g.NextOpening.Format(time.RFC3339))
	}
	return strings.Join(parts, "; ")
}
