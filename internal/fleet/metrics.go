package fleet

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

var (
	nodesByState = metrics.NewDesc("nodeconfig_nodes", "Nodes by the worst state of their components.", []string{"state"}, nil, metrics.ALPHA, "")
	driftedNodes = metrics.NewDesc("nodeconfig_drifted_nodes", "Nodes whose agent reports drift.", []string{"component"}, nil, metrics.ALPHA, "")
)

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
	descs <- driftedNodes
}

func (c *collector) CollectWithStability(samples chan<- metrics.Metric) {
	for state, count := range c.view.countStates() {
		samples <- metrics.NewLazyConstMetric(nodesByState, metrics.GaugeValue, float64(count), state.Reason())
	}
	for component, count := range c.view.countDrifted() {
		samples <- metrics.NewLazyConstMetric(driftedNodes, metrics.GaugeValue, float64(count), component)
	}
}

// countDrifted counts only components with a release, so that agents cannot add series.
func (v *View) countDrifted() map[string]int {
	counts := map[string]int{}
	for component := range *v.releases.Load() {
		counts[component] = 0
	}
	for _, o := range v.Objects() {
		for i := range o.Node.Reports {
			report := &o.Node.Reports[i]
			if _, released := counts[report.Name]; released && nodestate.HasDrift(report) {
				counts[report.Name]++
			}
		}
	}
	return counts
}

// countStates never renders. A node that has not been rendered yet counts as Pending.
func (v *View) countStates() map[nodestate.State]int {
	counts := map[nodestate.State]int{
		nodestate.InStep: 0, nodestate.NotSelected: 0, nodestate.Pending: 0, nodestate.NoAgent: 0, nodestate.Failed: 0, nodestate.Blocked: 0, nodestate.Lost: 0,
	}
	releases := *v.releases.Load()
	for _, o := range v.Objects() {
		if !o.Rendered() {
			counts[nodestate.Pending]++
			continue
		}
		var awaited []string
		for component, release := range releases {
			if release.Release != nil && release.Awaits(&o.Node) {
				awaited = append(awaited, component)
			}
		}
		counts[o.State().State(awaited)]++
	}
	return counts
}
