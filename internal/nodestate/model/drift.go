package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// Drift is what the agents of some nodes report about drift.
type Drift struct {
	// Nodes is how many nodes were asked about. Drifted counts those with a difference in any component.
	Nodes      int              `json:"nodes"`
	Drifted    int              `json:"drifted"`
	Components []ComponentDrift `json:"components"`
	// Groups has the largest first.
	Groups []DriftGroup `json:"groups,omitempty"`
}

// ComponentDrift counts the nodes that have a component, or still report drift in it.
// Each counts in one of Drifted, Clean, NoReport and NoAgent.
type ComponentDrift struct {
	Name    string `json:"name"`
	Nodes   int    `json:"nodes"`
	Drifted int    `json:"drifted"`
	Clean   int    `json:"clean"`
	// NoReport counts the nodes whose agent has not reported a comparison, or is lost.
	NoReport int `json:"noReport"`
	NoAgent  int `json:"noAgent"`
	// Repairs is the sum over the nodes.
	Repairs int64 `json:"repairs"`

	NoReportNodes []string `json:"noReportNodes,omitempty"`
	NoAgentNodes  []string `json:"noAgentNodes,omitempty"`
	// Repaired has the nodes with repairs, the most first.
	Repaired []NodeRepairs `json:"repaired,omitempty"`
}

// NodeRepairs is how many differences the agent of one node has corrected.
type NodeRepairs struct {
	Node    string `json:"node"`
	Repairs int64  `json:"repairs"`
}

// DriftGroup is the nodes that have the same differences in one component.
type DriftGroup struct {
	Component string   `json:"component"`
	Nodes     []string `json:"nodes"`
	// Differences are sorted by resource.
	Differences []nodeconfigv1alpha1.Difference `json:"differences"`
}

// DriftOf collects the drift of the given components on some nodes of the snapshot. It renders nothing.
func DriftOf(snapshot *Snapshot, nodes []*Node, components []string) *Drift {
	drift := &Drift{Nodes: len(nodes), Components: []ComponentDrift{}}
	for _, component := range components {
		counts := ComponentDrift{Name: component}
		for _, node := range nodes {
			if nodestate.HasDrift(node.Report(component)) || snapshot.gives(node, component) {
				counts.add(node)
			}
		}
		if counts.Nodes > 0 {
			slices.SortStableFunc(counts.Repaired, func(a, b NodeRepairs) int { return cmp.Compare(b.Repairs, a.Repairs) })
			drift.Components = append(drift.Components, counts)
			drift.Groups = append(drift.Groups, groupDrift(nodes, component)...)
		}
	}
	slices.SortStableFunc(drift.Groups, func(a, b DriftGroup) int { return cmp.Compare(len(b.Nodes), len(a.Nodes)) })
	for _, node := range nodes {
		if slices.ContainsFunc(components, func(component string) bool { return nodestate.HasDrift(node.Report(component)) }) {
			drift.Drifted++
		}
	}
	return drift
}

// gives reports whether a released config of the component selects the node.
func (s *Snapshot) gives(node *Node, component string) bool {
	release := s.Releases[component]
	return release != nil && len(release.Assign(&node.Node).Sources) > 0
}

func (c *ComponentDrift) add(node *Node) {
	name, report := node.Facts.Name, node.Report(c.Name)
	c.Nodes++
	switch {
	case report == nil:
		c.NoAgent++
		c.NoAgentNodes = append(c.NoAgentNodes, name)
	case nodestate.HasDrift(report):
		c.Drifted++
	case nodestate.ChecksDrift(report) && !nodestate.IsLost(report):
		c.Clean++
	default:
		c.NoReport++
		c.NoReportNodes = append(c.NoReportNodes, name)
	}
	if report != nil && report.Repairs > 0 {
		c.Repairs += min(report.Repairs, math.MaxInt64-c.Repairs)
		c.Repaired = append(c.Repaired, NodeRepairs{name, report.Repairs})
	}
}

// groupDrift ignores the order in which an agent lists its differences.
func groupDrift(nodes []*Node, component string) []DriftGroup {
	var groups []DriftGroup
	indexes := map[string]int{}
	for _, node := range nodes {
		differences := slices.SortedFunc(slices.Values(node.Report(component).Differences()), func(a, b nodeconfigv1alpha1.Difference) int {
			return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Diff, b.Diff))
		})
		if len(differences) == 0 {
			continue
		}
		key := fmt.Sprintf("%q", differences)
		i, found := indexes[key]
		if !found {
			i, indexes[key] = len(groups), len(groups)
			groups = append(groups, DriftGroup{Component: component, Differences: differences})
		}
		groups[i].Nodes = append(groups[i].Nodes, node.Facts.Name)
	}
	return groups
}
