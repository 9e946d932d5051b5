package fleet

import (
	"slices"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

var (
	nodesByState   = metrics.NewDesc("nodeconfig_nodes", "Nodes by the worst state of their components.", []string{"state"}, nil, metrics.ALPHA, "")
	componentNodes = metrics.NewDesc("nodeconfig_component_nodes", "Nodes that have a component, by its state there.", []string{"component", "state"}, nil, metrics.ALPHA, "")
	driftedNodes   = metrics.NewDesc("nodeconfig_drifted_nodes", "Nodes whose agent reports drift.", []string{"component"}, nil, metrics.ALPHA, "")
)

// selectedStates are all states but NotSelected. Each has a series, even with no node.
var selectedStates = []nodestate.State{nodestate.InStep, nodestate.Pending, nodestate.NoAgent, nodestate.Failed, nodestate.Blocked, nodestate.Lost}

// collector counts the nodes when it is scraped.
type collector struct {
	metrics.BaseStableCollector
	view *View
}

// publishMetrics returns the function that undoes it.
func publishMetrics(v *View) (unpublish func()) {
	c := &collector{view: v}
	legacyregistry.CustomMustRegister(c)
	return func() {
		legacyregistry.Registerer().Unregister(c)
		c.ClearState()
	}
}

func (*collector) DescribeWithStability(descs chan<- *metrics.Desc) {
	descs <- nodesByState
	descs <- componentNodes
	descs <- driftedNodes
}

func (c *collector) CollectWithStability(samples chan<- metrics.Metric) {
	if c.view.Synced() != nil {
		return // without the reports, for example, every node would count as having no agent
	}
	gauge := func(desc *metrics.Desc, count int, labels ...string) {
		samples <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(count), labels...)
	}
	releases, objects := *c.view.releases.Load(), c.view.Objects()
	nodes, components := countNodes(releases, objects)
	gauge(nodesByState, nodes[nodestate.NotSelected], nodestate.NotSelected.Reason())
	for _, state := range selectedStates {
		gauge(nodesByState, nodes[state], state.Reason())
	}
	for name, counts := range components {
		// A release outlives its last config, but its series should not.
		if !hasConfigs(releases[name]) && counts.states[nodestate.NotSelected] == len(objects) && counts.drifted == 0 {
			continue
		}
		for _, state := range selectedStates {
			gauge(componentNodes, counts.states[state], name, state.Reason())
		}
		gauge(driftedNodes, counts.drifted, name)
	}
}

func hasConfigs(release inputs.Release) bool {
	return release.Release == nil || len(release.Spec.Stable)+len(release.Spec.Rollouts) > 0
}

type componentCounts struct {
	states  map[nodestate.State]int
	drifted int
}

// countNodes never renders: a component that has not been rendered for a node yet counts
// as Pending. It returns only components with a release, so that agents cannot add series.
func countNodes(releases map[string]inputs.Release, objects []*rendering.Object) (map[nodestate.State]int, map[string]*componentCounts) {
	nodes, components := map[nodestate.State]int{}, map[string]*componentCounts{}
	for name := range releases {
		components[name] = &componentCounts{states: map[nodestate.State]int{}}
	}
	for _, o := range objects {
		part, unrendered := o.RenderedPart()
		node := part.State()
		worst := node.State(nil)
		for name, release := range releases {
			component := node.Component(name, release.Release != nil && release.Awaits(&o.Node))
			state := component.State()
			if slices.Contains(unrendered, name) {
				state = nodestate.Worse(state, nodestate.Pending)
			}
			worst = nodestate.Worse(worst, state)
			components[name].states[state]++
			if nodestate.HasDrift(component.Report) {
				components[name].drifted++
			}
		}
		nodes[worst]++
	}
	return nodes, components
}
