package history

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

var runs = flag.Int("history-runs", 10, "the number of seeds of each simulation")

var (
	nodeNames  = []string{"a", "b", "c"}
	components = []string{"net", "dns"}
)

// simulate runs random steps for each seed, with a fault before every tenth, and checks at intervals.
func simulate(t *testing.T, limits Limits, fault func(*cluster, *rand.Rand), check func(*cluster)) {
	for seed := range *runs {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c, random := newCluster(t, limits), rand.New(rand.NewPCG(uint64(seed), 0))
			for i := range 400 {
				if fault != nil && random.IntN(10) == 0 {
					fault(c, random)
				}
				c.step(random)
				if i%40 == 39 {
					check(c)
				}
			}
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (c *cluster) step(random *rand.Rand) {
	name, component := pick(random, nodeNames...), pick(random, components...)
	node := c.nodes[name]
	if node == nil {
		c.create(name)
		return
	}
	i := slices.IndexFunc(node.Served, func(c nodeconfigv1alpha1.Component) bool { return c.Name == component })
	switch n := random.IntN(100); {
	case n < 25 || i < 0:
		c.serve(name, component, fmt.Sprint("h", random.IntN(6)))
	case n < 55:
		c.report(name, component, applied(node.Served[i].Hash))
	case n < 65:
		c.report(name, component, State{Result: Failed, Reason: "Unhealthy", Hash: node.Served[i].Hash, Running: stateOf(reportOf(node.Report, component)).Running})
	case n < 67:
		c.pass(time.Second) // the count starts again, and only the time tells the two reports apart
		c.report(name, component, State{})
	case n < 69:
		c.delete(name)
	case n < 72:
		c.changing = !c.changing
	default:
		c.pass(pick(random, time.Second, time.Second, 3*time.Second, time.Minute, 2*time.Hour, 20*day))
	}
}

func periodAt(periods []Period, at int64) *Period {
	for i, p := range slices.Backward(periods) {
		if p.From <= at {
			return &periods[i]
		}
	}
	return nil
}

func factAt(facts []fact, at int64) State {
	for _, f := range slices.Backward(facts) {
		if f.since <= at {
			return f.State
		}
	}
	return State{}
}

// eachMoment visits every time at which the truth or the timeline changes.
func (c *cluster) eachMoment(visit func(key trackKey, at int64, truth State, shown *Period, timeline Timeline)) {
	for _, name := range nodeNames {
		timeline := c.read(name)
		for _, component := range components {
			key, periods := trackKey{name, component}, timeline.Components[component]
			moments := []int64{c.now.Unix(), timeline.PrunedBefore}
			for _, f := range c.truth[key] {
				moments = append(moments, f.since)
			}
			for _, p := range periods {
				moments = append(moments, p.From)
			}
			for _, at := range moments {
				visit(key, at, factAt(c.truth[key], at), periodAt(periods, at), timeline)
			}
		}
	}
}

// requireNoWrongAnswer allows a gap, and revisions that are not known.
func requireNoWrongAnswer(c *cluster) {
	c.eachMoment(func(key trackKey, at int64, truth State, shown *Period, _ Timeline) {
		if shown == nil || shown.Change == nil || !shown.Change.reported() {
			return
		}
		change := shown.Change
		require.Equal(c.t, truth, change.State, "%v at %d", key, at)
		if change.Revisions != nil {
			require.Equal(c.t, revisionsFor(change.Hash), change.Revisions)
		}
		if change.RunningRevisions != nil {
			require.Equal(c.t, revisionsFor(change.Running), change.RunningRevisions)
		}
	})
}

// requireEveryAnswer allows nothing to be missing after the horizon.
func requireEveryAnswer(c *cluster) {
	requireNoWrongAnswer(c)
	c.eachMoment(func(key trackKey, at int64, truth State, shown *Period, timeline Timeline) {
		if !truth.reported() || at < timeline.PrunedBefore || c.leader.Pending() > 0 {
			return
		}
		require.True(c.t, shown != nil && shown.Change != nil, "%v at %d", key, at)
		require.Equal(c.t, truth, shown.Change.State)
		require.Equal(c.t, revisionsFor(truth.Hash), shown.Change.Revisions)
		if truth.Running != "" {
			require.Equal(c.t, revisionsFor(truth.Running), shown.Change.RunningRevisions)
		}
	})
}

func TestEveryChangeIsRecordedOnceWhileALeaderRuns(t *testing.T) {
	handOver := func(c *cluster, _ *rand.Rand) {
		c.shutDown()
		c.elect()
	}
	simulate(t, Limits{Retention: 100 * 365 * day, MaxBytes: 1 << 30}, handOver, func(c *cluster) {
		c.pass(longestWait)
		requireEveryAnswer(c)
		recorded := map[trackKey][]fact{}
		for _, change := range c.stored() {
			key := trackKey{change.Node, change.Component}
			recorded[key] = append(recorded[key], fact{change.Since, change.State})
			require.Zero(c.t, change.GapFrom)
		}
		require.Equal(c.t, c.truth, recorded)

		writes := c.writes
		c.pass(day)
		c.crash()
		c.elect()
		c.pass(day)
		require.Equal(c.t, writes, c.writes, "an idle fleet and a new leader write nothing")
	})
}

func TestFaultsGiveGapsAndNeverWrongAnswers(t *testing.T) {
	leaders := func(c *cluster, random *rand.Rand) {
		switch {
		case c.leader == nil:
			c.elect()
		case random.IntN(3) == 0:
			c.shutDown()
		default:
			c.crash()
		}
	}
	t.Run("crashes", func(t *testing.T) { simulate(t, defaultLimits, leaders, requireNoWrongAnswer) })
	t.Run("lost records", func(t *testing.T) {
		simulate(t, Limits{Retention: 100 * 365 * day, MaxBytes: 1 << 30}, func(c *cluster, random *rand.Rand) {
			if leaders(c, random); len(c.records) > 1 && random.IntN(4) == 0 {
				i := random.IntN(len(c.records) - 1)
				c.records = slices.Delete(c.records, i, i+1)
			}
		}, requireNoWrongAnswer)
	})
}

func TestPruningKeepsTheRetentionAndTheBound(t *testing.T) {
	for name, limits := range map[string]Limits{"age": {30 * day, 1 << 30}, "size": {100 * 365 * day, 5000}} {
		t.Run(name, func(t *testing.T) {
			var pruned bool
			simulate(t, limits, nil, func(c *cluster) {
				c.pass(longestWait)
				requireEveryAnswer(c)
				horizon, last := c.leader.horizon, c.records[len(c.records)-1].Spec.Time
				var liveBytes int64
				var expiredChanges int
				for _, record := range c.records {
					if changes, _ := Decode(record); numberOf(record) <= horizon.Record {
						expiredChanges, pruned = expiredChanges+len(changes), true
					} else {
						liveBytes += StoredBytes(record)
						require.Less(t, last.Sub(record.Spec.Time.Time), limits.Retention+limits.Retention/99)
					}
				}
				require.LessOrEqual(t, liveBytes, limits.MaxBytes)
				require.LessOrEqual(t, expiredChanges, 4*len(nodeNames)*len(components))
				if name == "age" && horizon.Record > 0 {
					require.GreaterOrEqual(t, c.now.Sub(horizon.Time.Time), limits.Retention)
				}
				require.True(t, c.leader.Revisions().IsSuperset(revisionsIn(c.stored())))
			})
			assert.True(t, pruned, "the simulation never pruned")
		})
	}
}
