package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

const day = 24 * time.Hour

var defaultLimits = Limits{Retention: 90 * day, MaxBytes: 64 << 20}

// cluster has nodes, stored records and perhaps a leader, and knows what really happened.
type cluster struct {
	t       require.TestingT
	now     time.Time
	limits  Limits
	nodes   map[string]*Node
	records []*statev1alpha1.HistoryRecord
	// leader is nil while there is none.
	leader   *Recorder
	changing bool
	// oldServer stores reports without a ChangeLog.
	oldServer bool
	// writes counts the records that were created.
	writes, uids int
	truth        map[trackKey][]fact
}

type fact struct {
	since int64
	State
}

func newCluster(t require.TestingT, limits Limits) *cluster {
	c := &cluster{t: t, now: time.Unix(1_800_000_000, 0), limits: limits, nodes: map[string]*Node{}, truth: map[trackKey][]fact{}}
	c.elect()
	return c
}

// revisionsFor are the revisions behind a hash.
func revisionsFor(hash string) []string { return []string{"base-0000000000", "config-" + hash} }

func (c *cluster) elect() {
	c.leader = NewRecorder(c.limits)
	for _, record := range c.records {
		_ = c.leader.Load(record)
	}
	c.leader.Resume(func(node string) bool { return c.nodes[node] != nil }, c.now)
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		c.changed(name)
	}
}

func (c *cluster) crash() { c.leader = nil }

func (c *cluster) shutDown() {
	if c.leader != nil && c.leader.Perishable() {
		c.store(c.leader.Take(c.now, false))
	}
	c.leader = nil
}

func (c *cluster) changed(name string) {
	if c.leader != nil {
		c.leader.Observe(name, c.nodes[name], c.now)
	}
}

func (c *cluster) note(node, component string, state State) {
	key := trackKey{node, component}
	facts := c.truth[key]
	if len(facts) == 0 && !state.reported() || len(facts) > 0 && (facts[len(facts)-1].State == state || facts[len(facts)-1].Result == NodeDeleted && !state.reported()) {
		return
	}
	c.truth[key] = append(facts, fact{c.now.Unix(), state})
}

func (c *cluster) create(name string) {
	c.uids++
	c.nodes[name] = &Node{UID: types.UID(fmt.Sprintf("%08x-rest", c.uids)), Created: c.now.Unix()}
	c.changed(name)
}

func (c *cluster) delete(name string) {
	delete(c.nodes, name)
	for key := range c.truth {
		if key.node == name {
			c.note(name, key.component, State{Result: NodeDeleted})
		}
	}
	c.changed(name)
}

func (c *cluster) serve(name, component, hash string) {
	node := c.nodes[name]
	served := nodeconfigv1alpha1.Component{Name: component, Hash: hash}
	for _, revision := range revisionsFor(hash) {
		served.Sources = append(served.Sources, nodeconfigv1alpha1.Source{Revision: revision})
	}
	node.Served = append(slices.DeleteFunc(node.Served, func(c nodeconfigv1alpha1.Component) bool { return c.Name == component }), served)
	c.changed(name)
}

// report with no result only registers the agent.
func (c *cluster) report(name, component string, state State) {
	node := c.nodes[name]
	report := nodeconfigv1alpha1.ComponentStatus{
		Name: component, Result: nodeconfigv1alpha1.Result(state.Result), Reason: state.Reason, ObservedHash: state.Hash, AppliedHash: state.Running,
		LastTransitionTime: &metav1.Time{Time: c.now},
	}
	spec := &statev1alpha1.NodeReportSpec{}
	if node.Report != nil {
		spec = node.Report.DeepCopy()
	}
	if old := reportOf(spec, component); old != nil {
		*old = report
	} else {
		spec.Components = append(spec.Components, report)
	}
	if spec.Changes = Stamp(node.Report, spec.Components, c.now.Unix()); c.oldServer {
		spec.Changes = nil
	}
	node.Report = spec
	c.note(name, component, stateOf(&report))
	c.changed(name)
}

func applied(hash string) State { return State{Result: Applied, Hash: hash, Running: hash} }

// apply serves a config of the component net, and reports its success.
func (c *cluster) apply(name, hash string) {
	c.serve(name, "net", hash)
	c.report(name, "net", applied(hash))
}

// pass lets time go by, and the leader write what is due meanwhile.
func (c *cluster) pass(d time.Duration) {
	start := c.now
	for _, step := range []time.Duration{quietTime, PerishableTime, batchTime, longestWait, d} {
		c.now = start.Add(min(step, d))
		if c.leader != nil && c.leader.Due(c.now, func(string) bool { return c.changing }) {
			c.store(c.leader.Take(c.now, true))
		}
	}
}

func (c *cluster) store(records []*statev1alpha1.HistoryRecord) {
	c.records, c.writes = append(c.records, records...), c.writes+len(records)
	if len(records) == 0 || records[len(records)-1].Spec.Pruned == nil {
		return
	}
	pruner := c.leader.NewPruner()
	for _, record := range c.records {
		if pruner.Expired(record) {
			pruner.Survey(record)
		}
	}
	for i, record := range c.records {
		if pruner.Expired(record) {
			c.records[i] = pruner.Remainder(record)
			c.leader.Replaced(record, c.records[i])
		}
	}
	c.records = slices.DeleteFunc(c.records, func(record *statev1alpha1.HistoryRecord) bool { return record == nil })
}

func (c *cluster) read(name string) Timeline {
	reader := NewReader(name)
	for _, record := range c.records {
		reader.Load(record)
	}
	return reader.Finish(c.nodes[name], c.now.Unix())
}

// story tells the periods of the component net on the node n, with their start in seconds after that of the first.
func (c *cluster) story() []string {
	var story []string
	periods := c.read("n").Components["net"]
	for _, p := range periods {
		text := "gap"
		if p.Change != nil {
			text = string(p.Change.Result) + " " + p.Change.Hash
		}
		story = append(story, fmt.Sprint(p.From-periods[0].From, " ", text))
	}
	return story
}

func (c *cluster) stored() (changes []*Change) {
	for _, record := range c.records {
		decoded, err := Decode(record)
		require.NoError(c.t, err)
		changes = append(changes, decoded...)
	}
	return changes
}
