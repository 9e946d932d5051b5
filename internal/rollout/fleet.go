package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// fleet is the part of a step that no phase changes: the configs, the nodes, and
// which configs select which nodes.
type fleet struct {
	component string
	configs   map[string]Config
	settle    time.Duration
	renderer  *renderer
	// policyError, approvals, startupTaint and reportError are as in the Input.
	policyError  error
	approvals    sets.Set[configv1alpha1.RolloutApprovalSpec]
	startupTaint string
	reportError  string
	// anyRebooting is true if a node is.
	anyRebooting bool

	// nodes are sorted by name.
	nodes []*nodeState
	byID  map[statev1alpha1.NodeID]*nodeState
	// classesOf has, by config, the classes that any of its revisions selects.
	classesOf map[string]classSet
	// selectsSome has the revisions that select at least one node.
	selectsSome map[string]bool
}

// nodeState is a node with its report for this component.
type nodeState struct {
	*Node
	// index is its position in fleet.nodes.
	index      int
	report     *nodeconfigv1alpha1.ComponentStatus
	class      *nodeClass
	classIndex int
	outlook    maintenance.Outlook
	// inMaintenance is true while the node is drained for its agents, and its reboot timeout
	// has not passed. rebooting is true if it is NotReady meanwhile, and Ready is then true too.
	// A node whose agent for this component is lost counts as NotReady.
	inMaintenance, rebooting, Ready bool
	agentOverdue                    bool
}

func (n *nodeState) failing() bool { return nodestate.IsFailure(n.report) }

// notReadyFailure returns the reason and the message for a slot that fails because the node is not Ready.
func (n *nodeState) notReadyFailure() (reason, message string) {
	switch {
	case n.Node.Ready:
		return configv1alpha1.ReasonAgentLost, agentWasLost
	case n.inPhase(statev1alpha1.PermitApplying):
		return configv1alpha1.ReasonNodeNotReady, fmt.Sprintf("the Node was not Ready %s after its permit was served", n.outlook.Timeout)
	}
	return configv1alpha1.ReasonNodeNotReady, turnedNotReady
}

// healthy reports whether the node has an agent, is Ready and is not failing.
func (n *nodeState) healthy() bool { return n.report != nil && n.Ready && !n.failing() }

// restored reports whether the node failed a config and runs its last good one again.
func (n *nodeState) restored() bool {
	return n.failing() && n.report.AppliedHash != "" && n.report.AppliedHash != n.report.ObservedHash
}

// failingOn reports whether the node reports a failure of this hash.
func (n *nodeState) failingOn(hash string) bool { return n.failing() && n.report.ObservedHash == hash }

func (n *nodeState) applied() string { return nodestate.AppliedHash(n.report) }

func newFleet(in Input, configs map[string]Config, renderer *renderer, now *clock) *fleet {
	f := &fleet{
		component: in.Component, configs: configs, settle: in.Settle, renderer: renderer,
		approvals: in.Approvals, startupTaint: in.StartupTaintKey, reportError: in.ReportError,
		byID:      make(map[statev1alpha1.NodeID]*nodeState, len(in.Nodes)),
		classesOf: map[string]classSet{}, selectsSome: map[string]bool{},
	}
	if in.Policy != nil {
		f.policyError = in.Policy.Err
	}
	classIndexes := map[*nodeClass]int{}
	states := make([]nodeState, len(in.Nodes))
	for i, node := range in.Nodes {
		class := renderer.class(node.Facts)
		classIndex, seen := classIndexes[class]
		if !seen {
			classIndex = len(classIndexes)
			classIndexes[class] = classIndex
			for _, source := range class.selected {
				classes := f.classesOf[source.Name]
				classes.add(classIndex)
				f.classesOf[source.Name], f.selectsSome[source.Revision] = classes, true
			}
		}
		report := node.Report(in.Component)
		states[i] = nodeState{Node: node, index: i, report: report, class: class, classIndex: classIndex, Ready: node.Ready && !nodestate.IsLost(report)}
		states[i].agentOverdue = in.OverdueAgents.Has(node.Facts.Name)
		f.nodes, f.byID[node.ID] = append(f.nodes, &states[i]), &states[i]
	}
	f.noteOutlooks(in.Outlooks, now)
	return f
}

// affectedClasses returns the classes that any revision of the target's configs selects.
func (f *fleet) affectedClasses(target statev1alpha1.Revisions) classSet {
	var classes classSet
	for config := range target {
		classes.addAll(f.classesOf[config])
	}
	return classes
}

// currentSpecs returns the revision that each config asks for.
func (f *fleet) currentSpecs() overlay {
	revisions := statev1alpha1.Revisions{}
	for name, config := range f.configs {
		revisions[name] = config.wanted()
	}
	return newOverlay(revisions)
}

// attempts returns the current attempt of each config in target.
func (f *fleet) attempts(target statev1alpha1.Revisions) map[string]int32 {
	attempts := map[string]int32{}
	for name := range target {
		attempts[name] = f.configs[name].Policy.Attempt
	}
	return attempts
}

// attemptRose reports whether a config's attempt is above the recorded one.
func (f *fleet) attemptRose(recorded map[string]int32) bool {
	for name, attempt := range recorded {
		if config, ok := f.configs[name]; ok && config.Policy.Attempt > attempt {
			return true
		}
	}
	return false
}

// named returns the node with that name, or nil.
func (f *fleet) named(name string) *nodeState {
	i, found := slices.BinarySearchFunc(f.nodes, name, func(node *nodeState, name string) int { return cmp.Compare(node.Facts.Name, name) })
	if !found {
		return nil
	}
	return f.nodes[i]
}

// nodesWhere returns the nodes that pass the test.
func (f *fleet) nodesWhere(test func(*nodeState) bool) nodeSet {
	var nodes nodeSet
	for _, node := range f.nodes {
		if test(node) {
			nodes.add(node.index)
		}
	}
	return nodes
}

// firstNames returns the names of up to limit nodes, in alphabetical order.
func (f *fleet) firstNames(nodes nodeSet, limit int) []string {
	var names []string
	for index := range nodes.all() {
		if len(names) == limit {
			break
		}
		names = append(names, f.nodes[index].Facts.Name)
	}
	return names
}

// describeNodes counts the nodes and names the first few.
func (f *fleet) describeNodes(nodes nodeSet) string {
	names := f.firstNames(nodes, namesShown+1)
	if len(names) == 1 {
		return "node " + names[0]
	}
	return fmt.Sprintf("%d nodes (%s)", nodes.len(), shortList(names))
}

// namesShown is how many nodes or configs a message names.
const namesShown = 3

// shortList joins the first few of the names, which are sorted.
func shortList(names []string) string {
	if len(names) > namesShown {
		return strings.Join(names[:namesShown], ", ") + ", ..."
	}
	return strings.Join(names, ", ")
}
