package rollout

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	applied = nodeconfigv1alpha1.ResultApplied
	broken  = nodeconfigv1alpha1.ResultFailed
	// waiting stands for the config of a node that is shown none until it has a slot.
	waiting = "waiting"
)

// oneByOne has a canary and a budget of one, and no waits.
var oneByOne = configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0)), MaxUnavailable: new(intstr.FromInt32(1))}

// established returns a cluster of n nodes that run {"a":1} from the config a.
func established(n int) *cluster {
	c := newCluster()
	for i := range n {
		c.addNode(fmt.Sprint("n", i), map[string]string{"role": "x"}, true)
	}
	c.apply("a", content("", 0, `{"a":1}`), oneByOne)
	c.finishAll()
	return c
}

func (c *cluster) wait(d time.Duration) {
	c.now = c.now.Add(d)
	c.step()
}

func (c *cluster) slots() []string {
	var names []string
	for _, name := range c.nodeNames() {
		if c.served(name).attemptID != "" {
			names = append(names, name)
		}
	}
	return names
}

func (c *cluster) answerSlots(result nodeconfigv1alpha1.Result) {
	for _, name := range c.slots() {
		c.answer(name, result)
	}
	c.step()
}

func (c *cluster) finishAll() {
	for c.wait(2 * time.Second); len(c.slots()) > 0; {
		c.answerSlots(applied)
	}
}

func (c *cluster) reason(config string) string { return c.outcome.Statuses[config].Reason }

// running counts the nodes by the config that they are shown.
func (c *cluster) running() map[string]int {
	counts := map[string]int{}
	for _, s := range c.allServed() {
		if s.waiting {
			counts[waiting]++
		} else {
			counts[s.Config.String()]++
		}
	}
	return counts
}

func TestStoredNodeIdentityNeverChanges(t *testing.T) {
	node := NodeFrom(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-1", UID: "0b7f3c1e", Labels: map[string]string{"zone": "a"}}})
	assert.EqualValues(t, "6gvXpx8YcH", node.ID)
	assert.Equal(t, "a/13029f9e83d15b3d", node.place("zone").String())
}

func TestLargestValidPartOfACommitGoes(t *testing.T) {
	for _, bystanders := range []int{0, 2 * maxExhaustive} {
		c := established(2)
		c.apply("b", content("", 0, `{"p":1,"q":1}`), oneByOne)
		c.apply("c", content("", 0, `{"p":2}`), oneByOne)
		c.apply("d", content("", 0, `{"q":2}`), oneByOne)
		for i := range bystanders {
			c.apply(fmt.Sprint("e", i), content("", 0, `{"a":1}`), oneByOne)
		}
		c.finishAll()
		assert.Equal(t, map[string]int{`{"a":1,"p":2,"q":2}`: 2}, c.running())
		assert.Equal(t, "Conflict", c.reason("b"))
		assert.Equal(t, []configv1alpha1.Conflict{{ClusterConfigName: "b", Path: "/p", NodeCount: 2, SampleNodeNames: []string{"n0", "n1"}}},
			c.outcome.Statuses["c"].Conflicts)
	}
}

func TestSharedValueChangesInOneRolloutHoweverFarApartTheEdits(t *testing.T) {
	c := established(3)
	c.apply("b", content("", 0, `{"a":1}`), oneByOne)
	c.finishAll()
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	require.Equal(t, "Conflict", c.reason("a"))

	c.apply("b", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	assert.Equal(t, map[string]int{`{"a":1}`: 2, `{"a":2}`: 1}, c.running())
	c.answerSlots(broken)
	assert.Equal(t, map[string]int{`{"a":1}`: 3}, c.running())
	assert.Equal(t, []string{"RolledBack", "RolledBack"}, []string{c.reason("a"), c.reason("b")})
}

func TestMovedKeyJoinsTheRolloutThatKeepsIt(t *testing.T) {
	c := established(3)
	c.apply("b", content("", 0, `{"a":1,"b":1}`), oneByOne)
	c.wait(time.Minute)
	c.apply("a", content("", 0, `{}`), oneByOne)
	c.wait(2 * time.Second)
	require.Len(t, c.release.Spec.Rollouts, 1)
	assert.Len(t, c.release.Spec.Rollouts[0].Target, 2)
}

func TestKeyIsNotTakenWhileItsNewHomeIsHeld(t *testing.T) {
	c := established(2)
	c.apply("b", content("", 0, `{"a":1,"oops":{"$cel":"node.labels.none"}}`), oneByOne)
	c.delete("a")
	c.finishAll()
	assert.Equal(t, []string{"WouldLosePath", "Invalid"}, []string{c.reason("a"), c.reason("b")})
	assert.Equal(t, map[string]int{`{"a":1}`: 2}, c.running())
}

func TestLostReleaseStateChangesNothingUntilAttemptRises(t *testing.T) {
	c := established(2)
	c.release = nil
	c.finishAll()
	assert.Equal(t, "RolledOut", c.reason("a"), "the same configs change nothing, so they go")

	c.release = nil
	retried := oneByOne
	retried.Attempt = 3
	c.apply("a", content("", 0, `{"a":2}`), retried)
	c.finishAll()
	assert.Equal(t, "ReleaseStateMissing", c.reason("a"))
	assert.Empty(t, c.served("n0").State)

	retried.Attempt++
	c.apply("a", content("", 0, `{"a":2}`), retried)
	c.finishAll()
	assert.Equal(t, map[string]int{`{"a":2}`: 2}, c.running())
}

func TestOneNodeDecidesWhenNoneIsEligible(t *testing.T) {
	c := established(3)
	for _, name := range c.nodeNames() {
		c.changeNode(name, func(node *Node) { node.Ready = false })
	}
	c.changeNode("n2", func(node *Node) { node.Ready = true })
	c.answer("n2", broken)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	assert.Equal(t, map[string]int{`{"a":1}`: 2, `{"a":2}`: 1}, c.running())
	assert.Equal(t, []string{"n2"}, c.slots())
	c.wait(time.Second)
	assert.Equal(t, "Canary", c.reason("a"), "its old failure decides nothing")
	c.answerSlots(applied)
	assert.Equal(t, "RolledOut", c.reason("a"))
	assert.Equal(t, map[string]int{`{"a":2}`: 3}, c.running())
}

func TestOutageIsNotSilence(t *testing.T) {
	c := established(2)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	c.availableSince = time.Time{}
	c.wait(time.Hour)
	c.availableSince = c.now
	c.wait(299 * time.Second)
	assert.Equal(t, "Canary", c.reason("a"))
	c.wait(time.Second)
	assert.Equal(t, "NodeTimeout", c.outcome.Statuses["a"].Failures[0].Reason)
}

func TestRolloutKeepsItsStartAndAFailureItsTime(t *testing.T) {
	c := established(2)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	unfinished := c.outcome.Statuses["a"].Unfinished
	require.NotNil(t, unfinished)
	assert.Equal(t, "Canary", unfinished.WaitsFor)
	assert.WithinRange(t, unfinished.StartedAt.Time, c.now.Add(-2*time.Second), c.now)

	c.changeConfig("a", func(config *Config) { config.Policy.Paused = true })
	c.wait(301 * time.Second)
	status := c.outcome.Statuses["a"]
	require.Equal(t, "RollingBack", status.Reason)
	assert.Equal(t, "Paused", status.Unfinished.WaitsFor)
	assert.Equal(t, unfinished.StartedAt.UTC(), status.Unfinished.StartedAt.UTC())
	failedAt := status.Failures[0].Time
	assert.WithinRange(t, failedAt.Time, unfinished.StartedAt.Add(300*time.Second), c.now)

	c.changeConfig("a", func(config *Config) { config.Policy.Paused = false })
	c.wait(time.Hour)
	assert.Nil(t, c.outcome.Statuses["a"].Unfinished)
	assert.Equal(t, failedAt.UTC(), c.outcome.Statuses["a"].Failures[0].Time.UTC())
}

func TestNodeThatJoinsNeverGetsAFailedRevision(t *testing.T) {
	c := established(8)
	halt := oneByOne
	halt.FailurePolicy = configv1alpha1.FailurePolicyHalt
	c.apply("a", content("", 0, `{"a":2}`), halt)
	c.wait(time.Minute)
	for range 6 {
		c.answerSlots(applied)
	}
	c.answerSlots(broken)
	require.Equal(t, "Halted", c.reason("a"))
	for i := range 20 {
		c.addNode(fmt.Sprint("new", i), nil, true)
	}
	assert.Equal(t, map[string]int{`{"a":1}`: 21, `{"a":2}`: 7}, c.running())
}

func TestCanaryThatLeavesTheSelectionProvesNothing(t *testing.T) {
	c := established(3)
	c.apply("b", content("role=x", 0, `{"b":1}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0)), MaxUnavailable: new(intstr.FromString("100%"))})
	c.wait(time.Minute)
	c.relabel(c.slots()[0], "role", "y")
	c.answerSlots(applied)
	assert.Equal(t, "Canary", c.reason("b"))
	assert.Len(t, c.slots(), 1)
}

func TestLaterChangeOfACanaryDoesNotUndoItsProof(t *testing.T) {
	c := established(3)
	c.apply("a", content("", 0, `{"a":{"$cel":"node.labels.role"}}`), configv1alpha1.RolloutPolicy{})
	c.wait(time.Minute)
	canary := c.slots()[0]
	c.answerSlots(applied)
	c.relabel(canary, "role", "y")
	c.answer(canary, broken)
	c.wait(time.Minute)
	assert.Equal(t, "RollingOut", c.reason("a"))
}

func TestRelabelMovesNoNodeInTheOrder(t *testing.T) {
	c := established(4)
	for i, name := range c.nodeNames() {
		c.relabel(name, "zone", fmt.Sprint(i))
	}
	c.apply("a", content("", 0, `{"a":2}`), configv1alpha1.RolloutPolicy{CanaryNodes: new(int32(0)), TopologyKey: "zone"})
	c.wait(time.Minute)
	c.answerSlots(applied)
	before := c.allServed()
	require.Equal(t, []string{"n1"}, c.slots())

	c.relabel("n0", "zone", "9")
	c.relabel("n3", "zone", "0")
	c.step()
	assert.Equal(t, before, c.allServed())
}

func TestWithdrawalStopsWhenItsConfigVanishes(t *testing.T) {
	c := established(3)
	c.changeConfig("a", func(config *Config) { config.Policy.Paused = true })
	c.delete("a")
	c.wait(time.Minute)
	delete(c.configs, "a")
	c.finishAll()
	assert.Equal(t, map[string]int{`{"a":1}`: 3}, c.running())
}

func TestNoAgentGetsHalfOfItsFirstConfig(t *testing.T) {
	c := newCluster()
	c.addNode("n0", nil, true)
	c.apply("a", content("", 0, `{"a":1}`), oneByOne)
	c.apply("b", content("", 0, `{"b":{"$cel":"node.oops"}}`), oneByOne)
	c.finishAll()
	assert.Empty(t, c.served("n0").State)
	assert.Contains(t, c.outcome.Statuses["a"].Message, "b is held")

	c.delete("b")
	c.finishAll()
	assert.Equal(t, map[string]int{`{"a":1}`: 1}, c.running())
}

func TestNewConfigDoesNotRestartAHaltedFirstRollout(t *testing.T) {
	c := newCluster()
	c.addNode("n0", nil, true)
	c.addNode("n1", nil, true)
	c.apply("a", content("", 0, `{"a":1}`), oneByOne)
	c.wait(time.Minute)
	c.answerSlots(broken)
	c.apply("b", content("", 0, `{"b":1}`), oneByOne)
	c.finishAll()
	assert.Equal(t, map[string]int{`{"a":1}`: 1, "": 1}, c.running())
	assert.Equal(t, "FirstRolloutHalted", c.reason("b"))
}

func TestTakeoverWithTheSameConfigAnswersForItsInheritedSlots(t *testing.T) {
	c := established(3)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	c.apply("a", content("", 1, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	c.answerSlots(broken)
	assert.Equal(t, "RolledBack", c.reason("a"))
}

func TestLabelBringsNoHaltedRevision(t *testing.T) {
	c := established(20)
	for _, name := range c.nodeNames()[4:] {
		c.relabel(name, "role", "y")
	}
	halt := oneByOne
	halt.FailurePolicy = configv1alpha1.FailurePolicyHalt
	c.apply("b", content("role=x", 0, `{"b":1}`), halt)
	c.wait(time.Minute)
	for range 3 {
		c.answerSlots(applied)
	}
	c.answerSlots(broken)
	for _, name := range c.nodeNames() {
		c.relabel(name, "role", "x")
	}
	assert.Equal(t, map[string]int{`{"a":1}`: 16, `{"a":1,"b":1}`: 4}, c.running())
}

func TestToleratedSilenceIsNamedUntilTheNodeReports(t *testing.T) {
	c := established(3)
	tolerant := oneByOne
	tolerant.MaxFailures = new(intstr.FromInt32(1))
	c.apply("a", content("", 0, `{"a":2}`), tolerant)
	c.wait(time.Minute)
	silent := c.slots()[0]
	c.wait(time.Hour)
	c.finishAll()
	require.Equal(t, "RolledOut", c.reason("a"))
	require.Len(t, c.outcome.Statuses["a"].Failures, 1)
	assert.Equal(t, silent, c.outcome.Statuses["a"].Failures[0].NodeName)

	c.answer(silent, applied)
	c.step()
	assert.Empty(t, c.outcome.Statuses["a"].Failures)
}

func TestBriefInterruptionsDelayATimeoutButDoNotRestartIt(t *testing.T) {
	c := established(2)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(time.Minute)
	interruptedAt := c.now.Add(299 * time.Second)
	c.decide = func(in Input) Outcome {
		in.InterruptedAt = interruptedAt
		return c.planner.Step(in)
	}
	c.wait(305 * time.Second)
	assert.Equal(t, "Canary", c.reason("a"))
	c.wait(10 * time.Second)
	assert.Equal(t, "RolledBack", c.reason("a"))
}

func TestWritesGrowWithWavesAndNotWithNodes(t *testing.T) {
	c := newCluster()
	for i := range 400 {
		c.addNode(fmt.Sprint("n", i), nil, true)
	}
	c.apply("a", content("", 0, `{"a":1}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0))})
	for c.wait(time.Minute); c.reason("a") != "RolledOut"; c.step() {
		for _, name := range c.slots() {
			if c.nodes[name].Report(component).Result == "" {
				c.answer(name, applied)
				break
			}
		}
	}
	assert.Less(t, c.writes, 30)
}

func TestLargeLastWaveClosesAtOnceButWaitsForNoStraggler(t *testing.T) {
	const nodes = 2 * largeWave
	c := newCluster()
	for i := range nodes {
		c.addNode(fmt.Sprint("n", i), nil, true)
	}
	c.apply("a", content("", 0, `{"a":1}`), configv1alpha1.RolloutPolicy{CanaryNodes: new(int32(0)), MaxUnavailable: new(intstr.FromString("100%"))})
	c.wait(time.Minute)
	require.Len(t, c.slots(), nodes)
	for _, name := range c.slots()[1:] {
		c.answer(name, applied)
	}
	c.step()
	assert.Len(t, c.slots(), nodes)
	c.wait(batchDelayFor(nodes) + time.Second)
	assert.Len(t, c.slots(), 1)
}

func BenchmarkStepInMidRollout(b *testing.B) {
	c := newCluster()
	for i := range 5000 {
		c.addNode(fmt.Sprint("n", i), map[string]string{"group": fmt.Sprint(i % 50)}, true)
	}
	for i := range 50 {
		c.apply(fmt.Sprint("c", i), content(fmt.Sprint("group=", i), 0, fmt.Sprintf(`{"c":%d}`, i)), configv1alpha1.RolloutPolicy{CanaryNodes: new(int32(0))})
	}
	c.wait(time.Minute)
	in := c.input()
	for b.Loop() {
		c.planner.Step(in)
	}
}

// closedUntil is the smallest gate that opens at a set time.
type closedUntil struct {
	config string
	opens  time.Time
}

func (g closedUntil) check(_ *plan, r *rolloutState, now *clock) *wait {
	if r.configs[0] != g.config || now.due(g.opens) {
		return nil
	}
	return &wait{reason: "Closed", message: "not yet"}
}

func TestRolloutAtAGateYieldsSaysWhyAndWakesWhenItOpens(t *testing.T) {
	c := established(2)
	c.apply("a", content("", 0, `{"a":2}`), oneByOne)
	c.wait(0)
	c.now = c.now.Add(10 * time.Second)
	c.apply("b", content("", 0, `{"b":1}`), oneByOne)
	c.now = c.now.Add(10 * time.Second)

	now, opens := newClock(c.input()), c.now.Add(time.Minute)
	admitted, holds := admit(c.planner.load(c.input(), now), now)
	moved, waits, _ := moveAll(admitted, append(gates(holds), closedUntil{"a", opens}), now, advance)
	statuses := describe(moved, holds, waits, nil)
	assert.Equal(t, []string{"Closed", "not yet", "Canary"}, []string{statuses["a"].Reason, statuses["a"].Message, statuses["b"].Reason})
	assert.Equal(t, opens, now.wakeAt)
}

func TestNoPhaseChangesThePlanThatItIsGiven(t *testing.T) {
	for seed := range 100 {
		simulate(seed, func(c *cluster, in Input) Outcome {
			now := newClock(in)
			p := NewPlanner(sharedCache).load(in, now)
			for _, phase := range []func() *plan{
				func() *plan { return observe(p, now) },
				func() *plan { next, _ := admit(p, now); return next },
				func() *plan { next, _, _ := moveAll(p, gates(holds{}), now, advance); return next },
			} {
				before := p.spec().DeepCopy()
				next := phase()
				require.Equal(t, before, p.spec(), "seed %d", seed)
				p = next
			}
			return c.planner.Step(in)
		})
	}
}

func TestNodesAreAwaitedUntilTheRolloutReachesThem(t *testing.T) {
	c := established(5)
	c.relabel("n0", "role", "y")
	awaited := func() (count int) {
		for _, node := range c.nodes {
			if c.release.Awaits(node) {
				count++
			}
		}
		return count
	}
	c.apply("b", content("role=x", 0, `{"b":1}`), oneByOne)
	c.wait(time.Minute)
	assert.Equal(t, 3, awaited(), "all that it selects, but for the canary")
	c.answerSlots(applied)
	assert.Equal(t, 2, awaited())
	c.answerSlots(broken)
	c.finishAll()
	require.Equal(t, "RolledBack", c.reason("b"))
	assert.Zero(t, awaited())
}
