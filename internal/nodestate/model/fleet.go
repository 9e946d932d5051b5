package model

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// Fleet is the state of every component across all nodes.
type Fleet struct {
	Nodes      int               `json:"nodes"`
	Components []ComponentCounts `json:"components"`
	// Configs are those that are not complete, the stalled ones first.
	Configs []Progress `json:"configs,omitempty"`
}

// ComponentCounts counts the nodes that have a component, are about to get or lose it,
// or have lost its agent.
type ComponentCounts struct {
	Name    string `json:"name"`
	Nodes   int    `json:"nodes"`
	InStep  int    `json:"inStep"`
	Pending int    `json:"pending"`
	Failed  int    `json:"failed"`
	Blocked int    `json:"blocked"`
	NoAgent int    `json:"noAgent"`
	Lost    int    `json:"lost,omitempty"`
	// Drifted is independent of the counts above.
	Drifted int `json:"drifted,omitempty"`

	FailedNodes  []string `json:"failedNodes,omitempty"`
	BlockedNodes []string `json:"blockedNodes,omitempty"`
	LostNodes    []string `json:"lostNodes,omitempty"`
	DriftedNodes []string `json:"driftedNodes,omitempty"`

	// Failures, newest first, are those of the failed nodes and those in the configs' status.
	Failures []Failure `json:"failures,omitempty"`
	// Blocks has an entry for each blocked node.
	Blocks []Block `json:"blocks,omitempty"`
	// LostSince has the time at which each of LostNodes was marked.
	LostSince map[string]*metav1.Time `json:"lostSince,omitempty"`
}

// Summarize counts the nodes in each state. It takes what nodes are served, and
// their reports, from the NodeConfigs, so the snapshot needs no Pods.
func Summarize(snapshot *Snapshot, served []nodeconfigv1alpha1.NodeConfig) *Fleet {
	fleet := &Fleet{Nodes: len(served), Components: []ComponentCounts{}}
	var progressing []Progress
	for _, name := range slices.Sorted(maps.Keys(snapshot.Configs)) {
		switch progress := ProgressOf(snapshot.Configs[name].ClusterConfig); progress.Phase {
		case Progressing:
			progressing = append(progressing, progress)
		case Stalled, Degraded:
			fleet.Configs = append(fleet.Configs, progress)
		case Complete:
		}
	}
	fleet.Configs = append(fleet.Configs, progressing...)

	configured := sets.New(snapshot.Components()...)
	components := configured.Clone()
	for _, object := range served {
		for _, entry := range object.Spec.Components {
			components.Insert(entry.Name)
		}
		for i := range object.Status.Components {
			if report := &object.Status.Components[i]; nodestate.IsLost(report) {
				components.Insert(report.Name)
			}
		}
	}
	for _, component := range sets.List(components) {
		counts := ComponentCounts{Name: component}
		for i := range served {
			counts.add(snapshot, &served[i])
		}
		counts.Failures = withRecordedFailures(counts.Failures, snapshot.ConfigsOf(component))
		if counts.Nodes > 0 || counts.Drifted > 0 || configured.Has(component) {
			fleet.Components = append(fleet.Components, counts)
		}
	}
	return fleet
}

func (c *ComponentCounts) add(snapshot *Snapshot, object *nodeconfigv1alpha1.NodeConfig) {
	served, found := snapshot.Served(object, c.Name)
	if !found {
		return
	}
	if nodestate.HasDrift(served.Report) {
		c.Drifted++
		c.DriftedNodes = append(c.DriftedNodes, object.Name)
	}
	switch served.State {
	case nodestate.NotSelected:
		return
	case nodestate.InStep:
		c.InStep++
	case nodestate.Pending:
		c.Pending++
	case nodestate.NoAgent:
		c.NoAgent++
	case nodestate.Lost:
		c.Lost++
		c.LostNodes = append(c.LostNodes, object.Name)
		if c.LostSince == nil {
			c.LostSince = map[string]*metav1.Time{}
		}
		c.LostSince[object.Name] = served.Report.LostSince
	case nodestate.Failed:
		c.Failed++
		c.FailedNodes = append(c.FailedNodes, object.Name)
		c.Failures = append(c.Failures, reportedFailure(object.Name, served.Report))
	case nodestate.Blocked:
		c.Blocked++
		c.BlockedNodes = append(c.BlockedNodes, object.Name)
		c.Blocks = append(c.Blocks, Block{Node: object.Name, Reason: served.Entry.Reason, Message: served.Entry.Message})
	}
	c.Nodes++
}
