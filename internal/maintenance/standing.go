package maintenance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// WaitReason is the kind of thing that a node waits for.
type WaitReason string

// These keep any drain of the node from starting. See [Wait.Lasting].
const (
	// WaitOff means that the server lacks the rights or the CRDs.
	WaitOff WaitReason = "MaintenanceOff"
	// WaitInvalidPolicy means that a policy of the node has a mistake.
	WaitInvalidPolicy WaitReason = "InvalidPolicy"
	// WaitPaused means that a policy of the node is paused.
	WaitPaused WaitReason = "Paused"
	// WaitWindow means that the windows of a policy are closed.
	WaitWindow WaitReason = "Window"
	// WaitGivenBack means that the last drain timed out, and that it is too early for the next.
	WaitGivenBack WaitReason = "DrainTimedOut"
)

// These end as other work finishes.
const (
	// WaitBudget means that other nodes use the budget.
	WaitBudget WaitReason = "Budget"
	// WaitTopology means that nodes with another value of the topologyKey hold permits.
	WaitTopology WaitReason = "Topology"
	// WaitOwnPermit means that the node is still busy with a permit for something else.
	WaitOwnPermit WaitReason = "EarlierPermit"
)

// These are what a drain waits for.
const (
	// WaitForPods means that a Pod that waitForPods selects is still running.
	WaitForPods WaitReason = "WaitForPods"
	// WaitDisruptionBudget means that a PodDisruptionBudget refuses an eviction.
	WaitDisruptionBudget WaitReason = "PodDisruptionBudget"
	// WaitPodTerminating means that an evicted Pod has not gone yet.
	WaitPodTerminating WaitReason = "PodTerminating"
	// WaitDrainError means that a request to kube-apiserver failed.
	WaitDrainError WaitReason = "DrainError"
)

// Wait is what a node waits for.
type Wait struct {
	Reason WaitReason
	// Message names the policy, the nodes, the Pod or the time, as in "the window of ... is closed".
	Message string
	// Until is the next opening or the next try. It is zero for other reasons.
	Until time.Time
	// Stuck is true, in an Outlook, if the nodes in the way are down, overdue or cordoned by others.
	Stuck bool
}

// Lasting reports whether the wait does not end by other nodes finishing, so that the
// node should not hold a slot meanwhile. It is false for nil.
func (w *Wait) Lasting() bool {
	return w != nil && (w.Stuck || slices.Contains([]WaitReason{WaitOff, WaitInvalidPolicy, WaitPaused, WaitWindow, WaitGivenBack}, w.Reason))
}

// Standing is where a node is in its maintenance.
type Standing struct {
	// Permit is nil unless the node holds one. Whether a slot may be taken back depends
	// on the release's own entry and not on this: see the package's protocol.
	Permit *statev1alpha1.NodePermit
	// Needs are the components whose need is current, and has no grant.
	Needs []string
	// Deferred is Node.Deferred, if a need of those components would have to wait.
	Deferred []string
	// Wait is what all of those wait for.
	Wait *Wait
}

// Standings has the nodes whose Standing is not the zero value. It is never changed once shared.
type Standings map[statev1alpha1.NodeID]Standing

// Granted reports whether the component's agent has been, or is about to be, told to go
// ahead, and has not reported back.
func (s Standing) Granted(component string) bool {
	return s.Permit != nil && slices.ContainsFunc(s.Permit.Grants, func(g statev1alpha1.Grant) bool {
		return g.Component == component && g.State != statev1alpha1.GrantFinished
	})
}

// Describe tells a person what the node does or waits for. It returns empty strings if
// the node neither holds nor needs a permit.
func (s Standing) Describe() (reason, message string) {
	switch {
	case s.Permit != nil:
		return string(s.Permit.Phase), s.describePermit()
	case s.Wait != nil:
		return string(s.Wait.Reason), s.Wait.Message
	case len(s.Needs) > 0:
		return "Next", "nothing keeps the node from getting a permit"
	}
	return "", ""
}

func (s Standing) describePermit() string {
	var components []string
	for _, grant := range s.Permit.Grants {
		if s.Permit.Phase == statev1alpha1.PermitSoaking || grant.State != statev1alpha1.GrantFinished {
			components = append(components, grant.Component)
		}
	}
	names := strings.Join(components, ", ")
	switch p := s.Permit; {
	case p.Phase == statev1alpha1.PermitDraining && p.Blocker != nil:
		return p.Blocker.Message
	case p.Phase == statev1alpha1.PermitDraining:
		return "cordoning the node and evicting its Pods"
	case p.Phase == statev1alpha1.PermitSoaking:
		return "uncordoned; the rollout of " + names + " has yet to accept the node"
	case p.Overdue && p.RebootDeadline != nil:
		return fmt.Sprintf("not back by %s; it stays cordoned and counted until its agent reports or the Node is deleted", formatTime(p.RebootDeadline.Time))
	case p.Overdue:
		return "not back in service within the reboot timeout; it stays cordoned and counted until its agent finishes or the Node is deleted"
	case names == "":
		return "the agents have reported; waiting for the Node to be Ready"
	case p.RebootDeadline != nil:
		return fmt.Sprintf("drained for %s; it may reboot, and must be back by %s", names, formatTime(p.RebootDeadline.Time))
	}
	return "drained for " + names + "; waiting for the agent's report"
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
