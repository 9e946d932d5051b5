package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
)

const (
	component    = "net"
	startupTaint = "starting"
)

// sharedCache saves the tests from rendering the same few configs over and over.
var sharedCache = render.NewCache()

// cluster stands in for kube-apiserver and the reconciler around a Planner.
type cluster struct {
	component           string
	outlooks            maintenance.Outlooks
	now, availableSince time.Time
	planner             *Planner
	release             *Release
	revisions           map[string]*render.Source
	configs             map[string]Config
	nodes               map[string]*Node
	componentPolicy     *Policy
	approvals           sets.Set[configv1alpha1.RolloutApprovalSpec]
	created, writes     int
	outcome             Outcome
	// decide is the step under test, which a test may wrap.
	decide func(Input) Outcome
}

func newCluster() *cluster {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	c := &cluster{
		component: component, now: start, availableSince: start, planner: NewPlanner(sharedCache),
		revisions: map[string]*render.Source{}, configs: map[string]Config{}, nodes: map[string]*Node{},
		approvals: sets.New[configv1alpha1.RolloutApprovalSpec](),
	}
	c.decide = func(in Input) Outcome { return c.planner.Step(in) }
	return c
}

func (c *cluster) addNode(name string, labels map[string]string, withAgent bool) {
	c.created++
	node := NodeFrom(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(fmt.Sprint(c.created)), Labels: labels}})
	if withAgent {
		node.Reports = []nodeconfigv1alpha1.ComponentStatus{{Name: component}}
	}
	c.nodes[name] = &node
}

func (c *cluster) changeNode(name string, change func(*Node)) {
	node := *c.nodes[name]
	change(&node)
	c.nodes[name] = &node
}

func (c *cluster) relabel(name, key, value string) {
	c.changeNode(name, func(node *Node) {
		facts := *node.Facts
		facts.Labels = map[string]string{}
		maps.Copy(facts.Labels, node.Facts.Labels)
		facts.Labels[key] = value
		node.Facts = &facts
	})
}

func (c *cluster) report(name string, report nodeconfigv1alpha1.ComponentStatus) {
	report.Name, report.LastTransitionTime = c.component, &metav1.Time{Time: c.now}
	seen := c.served(name)
	c.changeNode(name, func(node *Node) {
		configs := map[string][]string{}
		maps.Copy(configs, node.AppliedConfigs)
		switch applied := nodestate.AppliedHash(&report); {
		case applied == seen.Hash:
			configs[c.component] = seen.configs()
		case !nodestate.Runs(node.Report(c.component), applied):
			delete(configs, c.component)
		}
		others := slices.DeleteFunc(slices.Clone(node.Reports), func(other nodeconfigv1alpha1.ComponentStatus) bool { return other.Name == c.component })
		node.AppliedConfigs, node.Reports = configs, append(others, report)
	})
}

// answer reports the result for what the node is served now.
func (c *cluster) answer(name string, result nodeconfigv1alpha1.Result) {
	s := c.served(name)
	report := nodeconfigv1alpha1.ComponentStatus{ObservedHash: s.Hash, ObservedAttemptID: s.attemptID, Result: result, AppliedHash: s.Hash}
	if result == nodeconfigv1alpha1.ResultFailed {
		report.AppliedHash, report.Reason = c.nodes[name].Report(c.component).AppliedHash, "Broken"
	}
	c.report(name, report)
}

// content selects the nodes with the label, given as key=value, or all for "".
func content(label string, priority int32, config string) configv1alpha1.Content {
	result := configv1alpha1.Content{Component: component, Priority: priority, Config: raw(config)}
	if key, value, ok := strings.Cut(label, "="); ok {
		result.NodeSelector = &configv1alpha1.NodeSelector{MatchLabels: map[string]configv1alpha1.LabelValue{key: configv1alpha1.LabelValue(value)}}
	}
	return result
}

func (c *cluster) apply(name string, content configv1alpha1.Content, policy configv1alpha1.RolloutPolicy) {
	config, source := c.configs[name], render.Compile(name, content)
	if config.Source == nil || config.Source.Revision != source.Revision {
		config.Source, config.ChangedAt, c.revisions[source.Revision] = source, c.now, source
	}
	config.Policy = policy
	c.configs[name] = config
}

func (c *cluster) changeConfig(name string, change func(*Config)) {
	config := c.configs[name]
	change(&config)
	c.configs[name] = config
}

func (c *cluster) delete(name string) {
	c.changeConfig(name, func(config *Config) { config.Deleting, config.ChangedAt = true, c.now })
}

func (c *cluster) revision(name string) *render.Source { return c.revisions[name] }

func (c *cluster) nodeNames() []string { return slices.Sorted(maps.Keys(c.nodes)) }

func (c *cluster) input() Input {
	in := Input{
		Component: c.component, Outlooks: c.outlooks, Release: c.release, Configs: c.configs, Policy: c.componentPolicy, Approvals: c.approvals,
		StartupTaintKey: startupTaint, Settle: time.Second, Now: c.now, AvailableSince: c.availableSince,
	}
	for _, name := range c.nodeNames() {
		in.Nodes = append(in.Nodes, c.nodes[name])
	}
	return in
}

// step takes one step a moment later, and stores its release the way kube-apiserver would.
func (c *cluster) step() (wrote bool) {
	c.now = c.now.Add(time.Millisecond)
	c.outcome = c.decide(c.input())
	if spec := c.outcome.Release; spec != nil && (c.release == nil || !equality.Semantic.DeepEqual(spec, c.release.Spec)) {
		var stored statev1alpha1.ComponentReleaseSpec
		if data, err := json.Marshal(spec); err != nil || json.Unmarshal(data, &stored) != nil {
			panic("a release does not survive JSON")
		}
		c.release = NewRelease(&stored, c.revision)
		c.writes, wrote = c.writes+1, true
	}
	if c.componentPolicy != nil && c.componentPolicy.Deleting && c.outcome.PolicyInUse == "" {
		c.componentPolicy = nil
	}
	for name, status := range c.outcome.Statuses {
		if status.State == Withdrawn {
			delete(c.configs, name)
		} else if status.StableRevision != "" {
			c.changeConfig(name, func(config *Config) { config.WasStable = true })
		}
	}
	return wrote
}

func (c *cluster) changeLeader() {
	c.planner, c.availableSince = NewPlanner(sharedCache), c.now
	for name := range c.configs {
		c.changeConfig(name, func(config *Config) { config.ChangedAt = c.now })
	}
}

// served is what a node has been given. A component that is not listed has no state.
type served struct {
	render.Result
	attemptID string
	// waiting is true if the agent does not see it, because the node needs a slot.
	waiting bool
}

func (s served) configs() (names []string) {
	for _, source := range s.Sources {
		names = append(names, source.Name)
	}
	return names
}

func (s served) revision(config string) string {
	for _, source := range s.Sources {
		if source.Name == config {
			return source.Revision
		}
	}
	return ""
}

func (c *cluster) served(name string) served {
	if c.release == nil {
		return served{}
	}
	assigned := c.release.Assign(c.nodes[name])
	if !assigned.Listed {
		return served{}
	}
	result := sharedCache.Render(assigned.Sources, c.nodes[name].Facts)
	entry := nodestate.WithoutSlot(nodeconfigv1alpha1.Component{Hash: result.Hash}, c.nodes[name].Report(c.component))
	return served{*result, assigned.AttemptID, assigned.NeedsSlot && nodestate.IsWaiting(&entry)}
}

func (c *cluster) allServed() map[string]served {
	all := make(map[string]served, len(c.nodes))
	for name := range c.nodes {
		all[name] = c.served(name)
	}
	return all
}

func raw(document string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(document)} }

func percent(n int) *intstr.IntOrString { return new(intstr.FromString(fmt.Sprint(n, "%"))) }
