package maintenance

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

var tuesday = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

const saturdays = `windows: [{days: [Sat], start: "23:00", duration: 4h}]`

func policies(t testing.TB, specs ...string) (compiled []*Policy) {
	for i, spec := range specs {
		object := &configv1alpha1.MaintenancePolicy{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("p", i)}}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &object.Spec))
		compiled = append(compiled, PolicyFrom(object, nil))
	}
	return compiled
}

// fleet returns nodes in the racks 0 and 1 by turns, which all need a reboot for the hash "new".
func fleet(count int) (nodes []*Node) {
	for i := range count {
		name := fmt.Sprint("n", i)
		nodes = append(nodes, &Node{
			ID: statev1alpha1.NodeID(name), Ready: true, Facts: &render.Node{Name: name, Labels: map[string]string{"rack": fmt.Sprint(i % 2)}},
			Components: []Component{{Name: "host", Hash: "new", AttemptID: "slot"}},
			Reports: []nodeconfigv1alpha1.ComponentStatus{{
				Name: "host", AppliedHash: "old", Needs: &nodeconfigv1alpha1.Need{Hash: "new", Disruption: nodeconfigv1alpha1.DisruptionReboot},
			}},
		})
	}
	return nodes
}

// states returns each node's phase, or what it waits for.
func states(in Input, out Outcome) (all []string) {
	for _, node := range in.Nodes {
		reason, _ := out.Standings[node.ID].Describe()
		all = append(all, reason)
	}
	return all
}

func TestWhoGetsAPermit(t *testing.T) {
	const goes, budget, window = "Draining", "Budget", "Window"
	const rack0 = `nodeSelector: {matchLabels: {rack: "0"}}, `
	idle := func(n *Node) *Node {
		n.Reports[0].Needs = nil
		return n
	}
	for name, test := range map[string]struct {
		policies []string
		edit     func(in *Input, n []*Node)
		want     []string
	}{
		"one at a time without a policy":   {want: []string{goes, budget, budget, budget}},
		"a percentage rounds down":         {policies: []string{"maxUnavailable: 74%"}, want: []string{goes, goes, budget, budget}},
		"and is at least one":              {policies: []string{"maxUnavailable: 1%"}, want: []string{goes, budget, budget, budget}},
		"one rack at a time":               {policies: []string{"maxUnavailable: 3, topologyKey: rack"}, want: []string{goes, "Topology", goes, "Topology"}},
		"every policy must consent":        {policies: []string{"maxUnavailable: 4", rack0 + saturdays}, want: []string{window, goes, window, goes}},
		"other nodes have their own share": {policies: []string{rack0}, want: []string{goes, goes, budget, budget}},
		"a bad policy stops its nodes":     {policies: []string{rack0 + "maxUnavailable: 0"}, want: []string{"InvalidPolicy", goes, "InvalidPolicy", budget}},
		"a bad selector stops all": {
			policies: []string{"nodeSelector: {}"}, want: []string{"InvalidPolicy", "InvalidPolicy", "InvalidPolicy", "InvalidPolicy"},
		},
		"an undecodable policy stops all": {
			edit: func(in *Input, _ []*Node) {
				in.Policies = []*Policy{PolicyFrom(&configv1alpha1.MaintenancePolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}}, errors.New("bad"))}
			},
			want: []string{"InvalidPolicy", "InvalidPolicy", "InvalidPolicy", "InvalidPolicy"},
		},
		"unavailable nodes use the budget": {
			policies: []string{"maxUnavailable: 3"},
			edit: func(_ *Input, n []*Node) {
				idle(n[1]).Ready, idle(n[2]).Cordoned, idle(n[3]).Foreign = false, true, "Drained"
			},
			want: []string{budget, "", "", ""},
		},
		"they need no spare budget, but permits stay within it": {
			edit: func(_ *Input, n []*Node) { n[2].Ready, n[3].Ready = false, false }, want: []string{budget, budget, goes, budget},
		},
		"going back needs no window": {
			policies: []string{"maxUnavailable: 4, " + saturdays},
			edit:     func(_ *Input, n []*Node) { n[1].Reports[0].Needs.Restore, n[2].Components[0].RollingBack = true, true },
			want:     []string{window, goes, goes, window},
		},
		"but a pause stops it": {
			policies: []string{"paused: true"}, edit: func(_ *Input, n []*Node) { n[0].Reports[0].Needs.Restore = true },
			want: []string{"Paused", "Paused", "Paused", "Paused"},
		},
		"and it goes first": {edit: func(_ *Input, n []*Node) { n[3].Reports[0].Needs.Restore = true }, want: []string{budget, budget, budget, goes}},
		"a stale need gets nothing, and a repair goes last": {
			edit: func(_ *Input, n []*Node) {
				n[0].Components[0].Hash, n[1].Components[0].Hash, n[1].Reports[0].Needs.Hash = "old", "", "old"
			},
			want: []string{"", budget, goes, budget},
		},
		"new empty nodes are exempt": {
			edit: func(_ *Input, n []*Node) { n[0].Empty, n[0].Ready, n[3].Empty = true, false, true }, want: []string{goes, goes, budget, goes},
		},
		"a node that was given back goes after the others": {
			edit: func(in *Input, _ []*Node) {
				in.Ledger.GivenBack = []statev1alpha1.GivenBack{
					{Node: "n0", RetryAt: metav1.NewMicroTime(tuesday)}, {Node: "n1", RetryAt: metav1.NewMicroTime(tuesday.Add(time.Second))},
				}
			},
			want: []string{budget, "DrainTimedOut", goes, budget},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := Input{Policies: policies(t, test.policies...), Nodes: fleet(4), Now: tuesday}
			if test.edit != nil {
				test.edit(&in, in.Nodes)
			}
			assert.Equal(t, test.want, states(in, Step(in)))
		})
	}
}

// draining returns an input in which the only node is cordoned for its permit.
func draining(t *testing.T, spec string, blocker WaitReason) Input {
	in := Input{Policies: policies(t, spec), Nodes: fleet(1), Now: tuesday}
	in.Ledger = Step(in).Ledger
	id := in.Ledger.Permits[0].ID
	in.Nodes[0].Marks, in.Drains = Marks{Cordoned: true, PermitID: id}, map[string]Drain{id: {}}
	if blocker != "" {
		in.Drains[id] = Drain{&statev1alpha1.DrainBlocker{Reason: string(blocker), Message: "Pod a/b"}}
	}
	return in
}

func TestClosingWindowEndsOnlyADrainThatHasEvictedNothing(t *testing.T) {
	for blocker, want := range map[WaitReason]string{WaitForPods: "Window", WaitDisruptionBudget: "Draining", "": "Applying"} {
		in := draining(t, `windows: [{start: "12:00", duration: 1m}]`, blocker)
		in.Now = tuesday.Add(time.Minute)
		assert.Equal(t, []string{want}, states(in, Step(in)), blocker)
	}
}

func TestDrainTimeoutNamesThePodAndSetsTheNextTry(t *testing.T) {
	in := draining(t, "drainTimeoutSeconds: 60", WaitDisruptionBudget)
	assert.Equal(t, tuesday.Add(time.Minute), Step(in).WakeAt)
	in.Now = tuesday.Add(time.Minute)
	out := Step(in)
	assert.Empty(t, out.Ledger.Permits)
	assert.Contains(t, out.Standings["n0"].Wait.Message, "within 1m0s: Pod a/b")
	assert.Equal(t, tuesday.Add(2*time.Minute), out.WakeAt)
}

func TestDrainedNodeWaitsBrieflyForAnAgentThatHasNotAnswered(t *testing.T) {
	in := draining(t, "", "")
	node := in.Nodes[0]
	node.Components = append(node.Components, Component{Name: "net", Hash: "new"})
	node.Reports = append(node.Reports, nodeconfigv1alpha1.ComponentStatus{Name: "net"})
	in.Gather, in.Now = time.Second, tuesday.Add(time.Second)
	out := Step(in)
	assert.Equal(t, []string{"Draining"}, states(in, out))
	in.Now = out.WakeAt
	assert.Equal(t, []string{"Applying"}, states(in, Step(in)))
}

func TestRebootDeadlineStartsAgainForTwoBootsOnly(t *testing.T) {
	in := draining(t, "rebootTimeoutSeconds: 600", "")
	in.Ledger = Step(in).Ledger
	for boot, want := range []time.Duration{11 * time.Minute, 12 * time.Minute, 12 * time.Minute} {
		in.Now, in.Nodes[0].BootID = in.Now.Add(time.Minute), fmt.Sprint(boot)
		in.Ledger = Step(in).Ledger
		assert.Equal(t, tuesday.Add(want), in.Ledger.Permits[0].RebootDeadline.Time)
	}
}

func TestSilenceStallsThePolicyWithOrWithoutAReboot(t *testing.T) {
	for _, disruption := range []nodeconfigv1alpha1.Disruption{nodeconfigv1alpha1.DisruptionDrain, nodeconfigv1alpha1.DisruptionReboot} {
		in := draining(t, "rebootTimeoutSeconds: 600", "")
		in.Nodes[0].Reports[0].Needs.Disruption = disruption
		in.Ledger = Step(in).Ledger
		out := Step(in)
		assert.Empty(t, out.Events, disruption)
		in.Now = out.WakeAt
		out = Step(in)
		_, summary := out.Summarize(out.Groups[0])
		assert.Equal(t, configv1alpha1.ReasonNodeNotBack, summary.Reason, disruption)
		assert.Contains(t, summary.Message, "n0 is not back", disruption)
	}
}

func TestOfferIsServedOnlyWhileItIsStillNeeded(t *testing.T) {
	for name, edit := range map[string]func(*Node){
		"":                    func(*Node) {},
		"slot taken back":     func(n *Node) { n.Components[0].Hash = "old" },
		"need withdrawn":      func(n *Node) { n.Reports[0].Needs = nil },
		"another disruption":  func(n *Node) { n.Reports[0].Needs.Disruption = nodeconfigv1alpha1.DisruptionDrain },
		"uncordoned":          func(n *Node) { n.Cordoned = false },
		"cordoned for others": func(n *Node) { n.PermitID = "" },
	} {
		in := draining(t, "", "")
		ledger := Step(in).Ledger
		edit(in.Nodes[0])
		answers := Answer("host", nil, &ledger, func(statev1alpha1.NodeID) *Node { return in.Nodes[0] })
		require.Len(t, answers, 1)
		assert.Equal(t, name != "", answers["n0"].Declined, name)
	}
}

func BenchmarkStep(b *testing.B) {
	in := Input{Policies: policies(b, "maxUnavailable: 1%, topologyKey: rack"), Nodes: fleet(5000), Now: tuesday}
	for b.Loop() {
		Step(in)
	}
}
