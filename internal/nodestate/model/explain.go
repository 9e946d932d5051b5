package model

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// Explanation says where a node's configs came from, and what state they are in.
type Explanation struct {
	Node       string               `json:"node"`
	Components []ExplainedComponent `json:"components"`
}

// ExplainedComponent is one component of an Explanation.
type ExplainedComponent struct {
	// Component is what the node is served. It has no state if it is not listed.
	nodeconfigv1alpha1.Component
	NodeState nodestate.State `json:"standing"`
	// Causes say why the node is blocked, waiting or failed.
	Causes       []string                            `json:"causes,omitempty"`
	Values       []render.Entry                      `json:"values,omitempty"`
	NotSelecting []NotSelecting                      `json:"notSelecting,omitempty"`
	Report       *nodeconfigv1alpha1.ComponentStatus `json:"report,omitempty"`
}

// NotSelecting is a config whose current spec does not select the node.
type NotSelecting struct {
	Config string `json:"config"`
	Reason string `json:"reason"`
}

// Explain explains the given components on one node of the snapshot.
func Explain(snapshot *Snapshot, node *Node, components []string) *Explanation {
	e := &Explanation{Node: node.Facts.Name, Components: []ExplainedComponent{}}
	for _, name := range components {
		e.Components = append(e.Components, explainComponent(snapshot, node, name))
	}
	return e
}

func explainComponent(snapshot *Snapshot, node *Node, name string) ExplainedComponent {
	c := ExplainedComponent{Component: nodeconfigv1alpha1.Component{Name: name}, Report: node.Report(name)}
	release := snapshot.Releases[name]
	if release != nil {
		given := release.Assign(&node.Node)
		if given.Withheld {
			c.Causes = append(c.Causes, "the Node has the taint "+rollout.UninitializedTaint+" and may still lack labels, so it keeps what it runs")
		}
		if given.Listed {
			explained := render.Explain(given.Sources, node.Facts)
			result := explained.Result
			c.State, c.Hash, c.Sources, c.Reason, c.Message = result.State, result.Hash, result.Sources, result.Reason, result.Message
			c.AttemptID, c.Secrets, c.Values = given.AttemptID, result.SecretIDs, explained.Entries
			if result.Config.Len() > 0 {
				c.Config = &runtime.RawExtension{Raw: result.Config.Bytes()}
			}
			if given.NeedsSlot {
				c.Component = nodestate.WithoutSlot(c.Component, c.Report)
			}
			if permit := release.ServedPermit(node.ID); permit.ID != "" {
				c.Permit = &permit
			}
		}
	}

	for _, config := range snapshot.ConfigsOf(name) {
		if reason := config.Source.WhyNot(node.Facts); reason != "" {
			c.NotSelecting = append(c.NotSelecting, NotSelecting{config.Name, reason})
		}
		progress := ProgressOf(config.ClusterConfig)
		if lacksCurrentSpec(config, node, c.Sources) {
			what := "the current spec"
			if config.Wanted() == "" {
				what = "the deletion"
			}
			c.Causes = append(c.Causes, fmt.Sprintf("%s of %s is not on this node (%s): %s", what, config.Name, progress.Reason, progress.Message))
			if stage := describeStageOf(release, config.Name, node); stage != "" {
				c.Causes = append(c.Causes, stage)
			}
		} else if nodestate.IsWaiting(&c.Component) && c.Report != nil && concernsWait(config, progress, node, name) {
			c.Causes = append(c.Causes, fmt.Sprintf("%s (%s): %s", config.Name, progress.Reason, progress.Message))
		}
		for _, failure := range progress.Failures {
			// A failure that the agent still reports is added below, once for all configs.
			stillReported := nodestate.IsFailure(c.Report) && c.Report.Message == failure.Message
			if failure.NodeName == node.Facts.Name && !stillReported {
				c.Causes = append(c.Causes, fmt.Sprintf("the rollout of %s failed here with %s", config.Name, nodestate.FailureText(failure.Reason, failure.Message)))
			}
		}
	}
	if cause := permitCause(snapshot, node, name); cause != "" {
		c.Causes = append(c.Causes, cause)
	}
	var cause string
	c.NodeState, cause = snapshot.stateOf(node, c.Component)
	if cause != "" {
		c.Causes = slices.Insert(c.Causes, 0, cause)
	}
	return c
}

// describeStageOf returns "" unless the config is in a rollout with stages. The release may be nil.
func describeStageOf(release *rollout.Release, config string, node *Node) string {
	if release == nil {
		return ""
	}
	switch stage, staged := release.StageOf(config, &node.Node); {
	case !staged:
		return ""
	case stage == "":
		return "no stage selects this node, so it comes after the last"
	default:
		return "this node is in stage " + stage
	}
}

// concernsWait reports whether the config's status may say why the node waits for a slot.
func concernsWait(config Config, progress Progress, node *Node, component string) bool {
	before, known := node.AppliedConfigs[component]
	mayLose := slices.Contains(before, config.Name) || !known && nodestate.AppliedHash(node.Report(component)) != render.AbsentHash
	return progress.Phase != Complete && (mayLose || config.Source.Selects(node.Facts))
}

// lacksCurrentSpec reports whether the node's sources differ from what the config's
// current spec asks for. Unlike Release.Awaits, it includes edits that are not released.
func lacksCurrentSpec(config Config, node *Node, sources []nodeconfigv1alpha1.Source) bool {
	for _, source := range sources {
		if source.Name == config.Name {
			return source.Revision != config.Wanted()
		}
	}
	return config.Wanted() != "" && config.Source.Selects(node.Facts)
}
