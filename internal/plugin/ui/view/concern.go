package view

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Concern is something that needs attention: a config, or the nodes of a component that are in one state.
type Concern struct {
	Look      Look   `json:"look"`
	Title     string `json:"title"`
	Config    string `json:"config,omitempty"`
	Component string `json:"component"`
	// Nodes are the first few of NodeCount. Message and Since are about the first of them, if there is one.
	Nodes     []string     `json:"nodes,omitempty"`
	NodeCount int          `json:"nodeCount,omitempty"`
	Message   string       `json:"message,omitempty"`
	Since     *metav1.Time `json:"since,omitempty"`
}

// byUrgency orders the concerns.
var byUrgency = append(slices.Clone(troubles), Held, Drifted, noAgent)

func (w *World) concerns() (concerns []Concern) {
	for _, counts := range w.summary().Components {
		// A node that failed in a rollout is listed once, with the config that is to blame.
		blamed := sets.New[string]()
		for _, config := range w.snapshot.ConfigsOf(counts.Name) {
			summary := summarize(config)
			concern, found := w.configConcern(summary, counts)
			if !found {
				continue
			}
			concerns = append(concerns, concern)
			for _, failure := range summary.Failures {
				if concern.Look == Failed {
					blamed.Insert(failure.NodeName)
				}
			}
		}
		concerns = append(concerns, w.nodeConcerns(counts, blamed)...)
	}
	slices.SortStableFunc(concerns, func(a, b Concern) int {
		return cmp.Compare(slices.Index(byUrgency, a.Look), slices.Index(byUrgency, b.Look))
	})
	return concerns
}

// failedTitles has the reasons of a rollout that has failed.
var failedTitles = map[string]string{
	configv1alpha1.ReasonRollingBack:      "failed and is rolling back",
	configv1alpha1.ReasonRolledBack:       "failed and was rolled back",
	configv1alpha1.ReasonHalted:           "failed and has halted",
	configv1alpha1.ReasonNodeChangeHalted: "failed on the first nodes to gain or lose it",
}

func (w *World) configConcern(s Summary, counts model.ComponentCounts) (Concern, bool) {
	c := Concern{Look: s.Look, Config: s.Name, Component: s.Component, Message: s.Message}
	recorded := slices.ContainsFunc(counts.Failures, func(f model.Failure) bool { return f.Config == s.Name && w.failedInRollout(f) })
	switch {
	case failedTitles[s.Reason] != "":
		c.Title = failedTitles[s.Reason]
	case s.Phase == model.Stalled:
		c.Title = "is held"
	case recorded:
		c.Look, c.Title = Failed, "failed on "+terminal.Count(int(s.Failed), "node")
	case s.Phase == model.Degraded && !w.hasAll(live.NodeConfigs):
		c.Title = "has nodes in trouble" // Otherwise the nodes themselves are listed.
	case s.Reason == configv1alpha1.ReasonWaitingForApproval:
		c.Title, c.Message = "waits for an approval", fmt.Sprintf("Stage %s does not start until it is approved.", s.Stage)
	case s.Reason == configv1alpha1.ReasonPaused:
		c.Title = "is paused"
	default:
		return c, false
	}
	c.Title = s.Name + " " + c.Title
	if c.Look == Failed && len(s.Failures) > 0 {
		first := s.Failures[0]
		c.Message, c.Since, c.NodeCount = nodestate.FailureText(first.Reason, first.Message), first.Time, max(int(s.Failed), len(s.Failures))
		for _, failure := range s.Failures[:min(len(s.Failures), mostNamed)] {
			c.Nodes = append(c.Nodes, failure.NodeName)
		}
	}
	return c, true
}

func (w *World) nodeConcerns(counts model.ComponentCounts, blamed sets.Set[string]) (concerns []Concern) {
	add := func(look Look, what string, nodes []string) {
		if len(nodes) == 0 {
			return
		}
		c := Concern{
			Look: look, Title: fmt.Sprintf("%s %s on %s", counts.Name, what, terminal.Count(len(nodes), "node")),
			Component: counts.Name, Nodes: nodes[:min(len(nodes), mostNamed)], NodeCount: len(nodes),
		}
		switch first, _ := w.snapshot.Served(w.served[nodes[0]], counts.Name); look {
		case Failed:
			c.Message, c.Since = nodestate.FailureText(first.Report.Reason, first.Report.Message), first.Report.LastTransitionTime
		case lost:
			c.Message, c.Since = first.Cause, first.Report.LostSince
		case Drifted:
			difference := first.Report.Differences()[0]
			c.Message = difference.Resource + " " + difference.Message
		case blocked:
			c.Message = first.Cause
		}
		concerns = append(concerns, c)
	}
	if !blamed.HasAll(counts.FailedNodes...) {
		add(Failed, "fails", counts.FailedNodes)
	}
	add(lost, "has lost its agent", counts.LostNodes)
	add(blocked, "is blocked", counts.BlockedNodes)
	add(Drifted, "has drifted", counts.DriftedNodes)
	var without []string
	for i := 0; len(without) < counts.NoAgent; i++ {
		if c, _ := w.snapshot.Served(&w.state.Served[i], counts.Name); c.State == nodestate.NoAgent {
			without = append(without, w.state.Served[i].Name)
		}
	}
	add(noAgent, "has no agent", without)
	return concerns
}
