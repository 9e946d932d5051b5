package reconciler

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"nodeconfig.dev/nodeconfig/internal/rollout"
)

func newDesc(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

var (
	leader = newDesc("nodeconfig_leader", "1 on the replica that reconciles, and 0 on the others.")

	conflicts = newDesc("nodeconfig_conflicts",
		"Recorded conflicts: pairs of ClusterConfigs and the path on which they disagree.", "component")
	heldConfigs   = newDesc("nodeconfig_held_configs", "ClusterConfigs whose current spec may not go out.", "component")
	failedConfigs = newDesc("nodeconfig_failed_configs", "ClusterConfigs whose current spec failed on its nodes.", "component")

	// A config that is Ready has none of these series, because there can be one config for each node.
	configNotReady = newDesc("nodeconfig_config_not_ready",
		"1 for each ClusterConfig that is Reconciling, Held, Failed or Degraded.", "component", "config", "state", "reason")
	rolloutWaiting = newDesc("nodeconfig_rollout_waiting",
		"1 for each ClusterConfig of an unfinished rollout. The reason is what the rollout waits for.", "component", "config", "reason", "stage")
	rolloutWaitingUntil = newDesc("nodeconfig_rollout_waiting_until_seconds", "The Unix time at which the wait ends, if that is known.", "component", "config")
	rolloutStartTime    = newDesc("nodeconfig_rollout_start_time_seconds", "The Unix time at which the rollout began.", "component", "config")
	rolloutSelected     = newDesc("nodeconfig_rollout_selected_nodes", "Nodes that the config's current spec selects.", "component", "config")
	rolloutUpdated      = newDesc("nodeconfig_rollout_updated_nodes", "Nodes that have the current spec, and neither hold nor wait for a slot.", "component", "config")
	rolloutInFlight     = newDesc("nodeconfig_rollout_in_flight_nodes", "Nodes that hold a slot.", "component", "config")
	rolloutFailed       = newDesc("nodeconfig_rollout_failed_nodes", "Nodes that failed in the rollout or report a failure now.", "component", "config")

	leaderMetrics   = &statusCollector{statuses: map[string]map[string]*rollout.Status{}}
	registerMetrics = sync.OnceFunc(func() { legacyregistry.CustomMustRegister(leaderMetrics) })
)

// statusCollector makes its series from the latest step of each component, so none
// outlives its config, its reason or the leader's term.
type statusCollector struct {
	metrics.BaseStableCollector

	// mu guards the fields below. The inner maps are by config, and never change.
	mu       sync.Mutex
	leading  bool
	statuses map[string]map[string]*rollout.Status
}

// setLeading must be called while no worker runs.
func (c *statusCollector) setLeading(leading bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leading = leading
	clear(c.statuses)
}

func (c *statusCollector) record(component string, statuses map[string]*rollout.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(statuses) == 0 {
		delete(c.statuses, component)
	} else {
		c.statuses[component] = statuses
	}
}

func (*statusCollector) DescribeWithStability(descs chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{
		leader, conflicts, heldConfigs, failedConfigs, configNotReady,
		rolloutWaiting, rolloutWaitingUntil, rolloutStartTime, rolloutSelected, rolloutUpdated, rolloutInFlight, rolloutFailed,
	} {
		descs <- desc
	}
}

// gauges is where a scrape collects its samples.
type gauges chan<- metrics.Metric

func (g gauges) add(desc *metrics.Desc, value float64, labels ...string) {
	g <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, value, labels...)
}

func (c *statusCollector) CollectWithStability(samples chan<- metrics.Metric) {
	c.mu.Lock()
	leading, components := c.leading, maps.Clone(c.statuses)
	c.mu.Unlock()

	g := gauges(samples)
	if !leading {
		g.add(leader, 0)
		return
	}
	g.add(leader, 1)
	for component, statuses := range components {
		g.addComponent(component, statuses)
		for config, status := range statuses {
			g.addConfig(component, config, status)
		}
	}
}

func (g gauges) addComponent(component string, statuses map[string]*rollout.Status) {
	states, distinct := map[rollout.State]float64{}, sets.New[[3]string]()
	for config, status := range statuses {
		states[status.State]++
		for _, conflict := range status.Conflicts {
			distinct.Insert([3]string{min(config, conflict.ClusterConfigName), max(config, conflict.ClusterConfigName), conflict.Path})
		}
	}
	g.add(conflicts, float64(len(distinct)), component)
	g.add(heldConfigs, states[rollout.Held], component)
	g.add(failedConfigs, states[rollout.Failed], component)
}

func (g gauges) addConfig(component, config string, status *rollout.Status) {
	if status.State != rollout.Ready && status.State != rollout.Withdrawn {
		g.add(configNotReady, 1, component, config, string(status.State), status.Reason)
	}
	unfinished := status.Unfinished
	if unfinished == nil {
		return
	}
	g.add(rolloutWaiting, 1, component, config, unfinished.WaitsFor, status.Stage)
	if !status.WaitingUntil.IsZero() {
		g.add(rolloutWaitingUntil, float64(status.WaitingUntil.Unix()), component, config)
	}
	if unfinished.StartedAt != nil {
		g.add(rolloutStartTime, float64(unfinished.StartedAt.Unix()), component, config)
	}
	g.add(rolloutSelected, float64(status.Nodes.Selected), component, config)
	g.add(rolloutUpdated, float64(status.Nodes.Updated), component, config)
	g.add(rolloutInFlight, float64(status.Nodes.InFlight), component, config)
	g.add(rolloutFailed, float64(status.Nodes.Failed), component, config)
}
