package maintenance

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
)

const (
	// PermitAnnotation is on a Node while it is cordoned for a permit, and has the permit's ID.
	PermitAnnotation = "nodeconfig.dev/permit"
	// UndoAnnotation lists, between spaces, what the reconciler has set on such a Node and
	// others had not: the word cordon, and the keys of annotations.
	UndoAnnotation = "nodeconfig.dev/undo"
	// ConditionReason is the reason of the Node conditions that the reconciler sets.
	ConditionReason = "NodeConfigPermit"

	kuredAnnotation = "weave.works/kured-reboot-in-progress"
)

// ConditionTypes are the standard Node conditions that tell of maintenance under way.
var ConditionTypes = []corev1.NodeConditionType{corev1.NodeMaintenanceInProgress, corev1.NodeDrainInProgress, corev1.NodeDrained}

// Marks are the signs of maintenance on a Node.
type Marks struct {
	// Cordoned is true whoever has cordoned the Node.
	Cordoned bool
	// PermitID is the permit for which the reconciler has marked the Node.
	PermitID string
	// Draining is true while the reconciler's own conditions say that a drain is in progress.
	Draining bool
	// Foreign names another tool's mark, such as a condition.
	Foreign string
}

// MarksOf returns the marks of a Node.
func MarksOf(node *corev1.Node) Marks {
	marks := Marks{Cordoned: node.Spec.Unschedulable, PermitID: node.Annotations[PermitAnnotation]}
	for _, condition := range node.Status.Conditions {
		marks.Draining = marks.Draining || condition.Type == corev1.NodeDrainInProgress && condition.Reason == ConditionReason
		if condition.Status == corev1.ConditionTrue && condition.Reason != ConditionReason && slices.Contains(ConditionTypes, condition.Type) {
			marks.Foreign = string(condition.Type)
		}
	}
	if _, found := node.Annotations[kuredAnnotation]; found {
		marks.Foreign = "RebootingByKured"
	}
	return marks
}

// WithoutOwnAnnotations returns a Node's annotations as they were before its cordon.
// Configs see only those, or a drain could change the config that it is for.
func WithoutOwnAnnotations(annotations map[string]string) map[string]string {
	if annotations[PermitAnnotation] == "" {
		return annotations
	}
	others := maps.Clone(annotations)
	for _, key := range append(strings.Fields(annotations[UndoAnnotation]), PermitAnnotation, UndoAnnotation) {
		delete(others, key)
	}
	return others
}

// Node is what a decision knows about a node.
type Node struct {
	ID statev1alpha1.NodeID
	// Facts need only the name and the labels.
	Facts  *render.Node
	Ready  bool
	BootID string
	Marks
	// Empty is true if the node has the startup taint and is known to have no Pod to evict.
	Empty bool

	// Deferred are the components with a change that needs permits, and that the node has
	// not been given yet. They only make the node show as waiting.
	Deferred []string

	Reports []nodeconfigv1alpha1.ComponentStatus
	// Components may be left out if no report has a need, and neither the ledger nor a
	// release has a permit for the node. That spares rendering the rest of the fleet.
	Components []Component

	// agentLost is set by a step, if a component that needs permits has lost its agent here.
	agentLost bool
}

// Component is what one release gives a node.
type Component struct {
	Name string
	// Hash is what the node is served. It is empty while the component is Blocked.
	Hash      string
	AttemptID string
	// RollingBack is true if a rollout that has failed takes the node back.
	RollingBack bool
	// Permit is the release's entry for the node, or nil.
	Permit *statev1alpha1.ReleasedPermit
}

// HasNeed reports whether one of the reports asks for a permit.
func HasNeed(reports []nodeconfigv1alpha1.ComponentStatus) bool {
	return slices.ContainsFunc(reports, func(report nodeconfigv1alpha1.ComponentStatus) bool { return report.Needs != nil })
}

// Unavailable returns why the node counts against a budget even without a permit, or "".
func (n *Node) Unavailable() string {
	switch {
	case !n.Ready:
		return "NotReady"
	case n.Foreign != "":
		return n.Foreign
	case n.Cordoned:
		return "Cordoned"
	case n.agentLost:
		return configv1alpha1.ReasonAgentLost
	}
	return ""
}

func (n *Node) report(component string) *nodeconfigv1alpha1.ComponentStatus {
	for i := range n.Reports {
		if n.Reports[i].Name == component {
			return &n.Reports[i]
		}
	}
	return nil
}

// component returns the zero value if no release gives the node the component.
func (n *Node) component(name string) Component {
	for _, c := range n.Components {
		if c.Name == name {
			return c
		}
	}
	return Component{}
}

func (n *Node) echoes(component, permitID string) bool {
	report := n.report(component)
	return report != nil && report.ObservedPermitID == permitID
}

// purpose is why a permit is needed, most urgent first.
type purpose int

const (
	goBack purpose = iota
	change
	repair
)

// request is a need that is still current.
type request struct {
	component Component
	need      nodeconfigv1alpha1.Need
	purpose   purpose
}

// request returns the component's need, unless the node is no longer served its hash, or
// the agent is lost and could not use a permit.
func (n *Node) request(c Component) (request, bool) {
	report := n.report(c.Name)
	if report == nil || report.Needs == nil || nodestate.IsLost(report) {
		return request{}, false
	}
	r := request{component: c, need: *report.Needs, purpose: change}
	served := r.need.Hash == c.Hash
	switch {
	case r.need.Restore, served && c.RollingBack:
		r.purpose = goBack
	case nodestate.Runs(report, r.need.Hash):
		r.purpose = repair
	case !served:
		return request{}, false
	}
	return r, true
}

func (n *Node) requests() []request {
	var requests []request
	for _, c := range n.Components {
		if r, ok := n.request(c); ok {
			requests = append(requests, r)
		}
	}
	return requests
}

// mayAskSoon reports whether an agent has been served a change that it has not looked
// at yet. With asked, only agents that needed a permit for an earlier hash count.
func (n *Node) mayAskSoon(asked bool) bool {
	return slices.ContainsFunc(n.Components, func(c Component) bool {
		report := n.report(c.Name)
		_, current := n.request(c)
		return report != nil && !nodestate.IsLost(report) && !current && c.Hash != "" && !nodestate.Runs(report, c.Hash) &&
			(report.Needs != nil || !asked && report.ObservedHash != c.Hash)
	})
}
