package rollout

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
)

var permitRuns = flag.Int("permit-runs", 100, "how many seeds the simulation of permits tries")

const (
	permitEvents = 120
	// The window opens daily at midnight, and closes while the events are under way.
	maintenanceWindow = 6 * time.Minute
	// fixTime is how long a harmless change may take. It ends before the next window.
	fixTime = 3 * time.Hour
)

// permitSimulation is a site under random events.
type permitSimulation struct {
	*site
	random *rand.Rand
	log    []string
	// violation is the first check that failed.
	violation string
	// seen has the reasons of configs and nodes that have occurred.
	seen sets.Set[string]

	// reboots has the attempt of each reboot since a person last changed something.
	reboots map[rebootCause][]string
	// wasDead has the nodes that may fail by silence, and anyFailure is true once a node has failed.
	wasDead    sets.Set[string]
	anyFailure bool
}

func choose[T any](s *permitSimulation, options ...T) T { return options[s.random.IntN(len(options))] }

func (s *permitSimulation) logf(format string, args ...any) {
	s.log = append(s.log, s.now.Format("02 15:04:05 ")+fmt.Sprintf(format, args...))
}

// simulatePermits runs one seed. sabotage, if set, may wrap the decisions.
func simulatePermits(seed int, sabotage func(*site)) *permitSimulation {
	s := &permitSimulation{
		site: newSite(), random: rand.New(rand.NewPCG(uint64(seed), 1)),
		seen: sets.New[string](), reboots: map[rebootCause][]string{}, wasDead: sets.New[string](),
	}
	s.populate()
	if sabotage != nil {
		sabotage(s.site)
	}
	s.watch()
	for i := 0; i < permitEvents && s.violation == ""; i++ {
		if s.random.IntN(5) == 0 {
			s.event()
		}
		s.setTime(s.now.Add(choose(s, 0, time.Second, 2*time.Second, 5*time.Second, 12*time.Second)))
		// The reconciler's loops and the machines go in any order. Only the former may lag.
		actors := s.actors()
		for _, i := range s.random.Perm(len(actors)) {
			if i >= len(actors)-len(s.machines) || s.random.IntN(4) > 0 {
				actors[i]()
			}
		}
	}
	s.checkFixGetsThrough()
	s.checkEnd()
	return s
}

func (s *permitSimulation) populate() {
	for range 3 + s.random.IntN(4) {
		s.join()
	}
	for _, c := range s.components() {
		spec := configv1alpha1.ComponentPolicySpec{NodeChanges: choose(s, configv1alpha1.NodeChangesGradual, configv1alpha1.NodeChangesImmediate)}
		if s.random.IntN(3) == 0 {
			spec.Stages = []configv1alpha1.Stage{
				{Name: "first", NodeSelector: content("pool=1", 0, "").NodeSelector},
				{Name: "second", WaitSeconds: choose[int32](s, 0, 10)},
			}
		}
		c.componentPolicy = &Policy{Spec: spec}
		c.apply("base", content("", 0, `{"base":0}`), s.rolloutPolicy())
		s.logf("%s has the policy %+v", c.component, spec)
	}
	s.runUntil(s.now.Add(time.Minute), func() bool { return false })
	for _, selector := range choose(s, nil, []string{""}, []string{""}, []string{"pool=1", "pool=2"}, []string{"", "pool=1"}) {
		window := configv1alpha1.Window{Start: "00:00", Duration: metav1.Duration{Duration: maintenanceWindow}, TimeZone: "UTC"}
		s.addPolicy("policy-"+selector, configv1alpha1.MaintenancePolicySpec{
			NodeSelector: content(selector, 0, "").NodeSelector, MaxUnavailable: new(intstr.FromInt32(choose[int32](s, 1, 1, 2, 3))),
			TopologyKey: choose(s, "", "rack"), Windows: choose(s, nil, []configv1alpha1.Window{window}),
		})
		s.logf("%+v", s.policies[len(s.policies)-1].Spec)
	}
}

func (s *permitSimulation) join() {
	name := fmt.Sprint("n", s.net.created)
	labels := map[string]string{"role": choose(s, "x", "y"), "pool": choose(s, "1", "2"), "rack": choose(s, "1", "2")}
	s.addMachine(name, labels)
	s.logf("join %s (%s) %v", name, s.net.nodes[name].ID, labels)
}

func (s *permitSimulation) rolloutPolicy() configv1alpha1.RolloutPolicy {
	return configv1alpha1.RolloutPolicy{
		CanaryNodes: new(choose[int32](s, 0, 1, 1, 2)), CanarySeconds: new(choose[int32](s, 0, 5)), MinReadySeconds: choose[int32](s, 0, 5),
		MaxUnavailable: new(intstr.FromInt32(choose[int32](s, 1, 2, 3))), MaxFailures: new(intstr.FromInt32(choose[int32](s, 0, 0, 1))),
		TopologyKey: choose(s, "", "rack", "pool"), NodeTimeoutSeconds: new(int32(simulatedTimeout.Seconds())),
		FailurePolicy: choose(s, configv1alpha1.FailurePolicyRollback, configv1alpha1.FailurePolicyRollback, configv1alpha1.FailurePolicyHalt),
	}
}

func (s *permitSimulation) event() {
	c, name, node := choose(s, s.components()...), choose(s, "kernel", "kernel", "unit"), choose(s, s.net.nodeNames()...)
	config, exists := c.configs[name]
	m := s.machines[node]
	kind := choose(s, "edit", "edit", "edit", "edit", "edit", "delete", "pause", "retry", "relabel", "relabel", "join", "leave",
		"leader", "dead", "protect", "cordon", "drift", "pause maintenance")
	s.logf("%s (%s/%s, %s)", kind, c.component, name, node)
	switch {
	case kind == "edit" && !config.Deleting:
		if !exists {
			config.Policy = s.rolloutPolicy()
		}
		label, value := choose(s, "", "", "role=x"), choose(s, "1", "1", "2", "2", "3", "3", "bad", "frail", "brick")
		c.apply(name, content(label, 0, fmt.Sprintf(`{%q:%q}`, name, value)), config.Policy)
		s.logf("  %s is %s on %q", c.configs[name].Source.Revision, value, label)
	case kind == "delete" && exists:
		c.delete(name)
	case kind == "pause" && exists:
		c.changeConfig(name, func(config *Config) { config.Policy.Paused = !config.Policy.Paused })
	case kind == "retry" && exists:
		c.changeConfig(name, func(config *Config) { config.Policy.Attempt++ })
	case kind == "relabel":
		c.relabel(node, "role", choose(s, "x", "y"))
	case kind == "join" && len(s.machines) < 8:
		s.join()
	case kind == "leave" && len(s.machines) > 2:
		s.removeMachine(node)
	case kind == "leader":
		s.changeLeader()
	case kind == "dead":
		m.dead = !m.dead
		s.wasDead.Insert(node)
	case kind == "protect":
		m.protectsPod = !m.protectsPod
	case kind == "cordon":
		m.foreignCordon = !m.foreignCordon
	case kind == "drift":
		m.agents[c.component].drifted = m.agents[c.component].runs.Unit != ""
	case kind == "pause maintenance" && len(s.policies) > 0:
		s.policies[0].Spec.Paused = !s.policies[0].Spec.Paused
	}
	if slices.Contains([]string{"edit", "delete", "retry", "relabel"}, kind) {
		clear(s.reboots)
	}
}

func TestSimulatedPermitsKeepTheirPromises(t *testing.T) {
	t.Parallel()
	seen := sets.New[string]()
	for seed := range *permitRuns {
		s := simulatePermits(seed, nil)
		require.Empty(t, s.violation, "seed %d:\n%s", seed, strings.Join(s.log, "\n"))
		seen = seen.Union(s.seen)
	}
	// The events must get to every state that they can.
	require.Subset(t, sets.List(seen), []string{
		"WaitingForPermit", "WaitingForTurn", "WaitingForStage", "WaitingForSlot", "RollingBack", "RolledBack", "Halted",
		"Draining", "Applying", "Soaking", "Window", "Budget", "Topology", "Paused", "DrainTimedOut",
	})
}

// withInput returns a sabotage that changes what maintenance decides on.
func withInput(change func(*site, *maintenance.Input)) func(*site) {
	return func(s *site) {
		s.decide = func(in maintenance.Input) maintenance.Outcome {
			change(s, &in)
			return maintenance.Step(in)
		}
	}
}

// withStep returns a sabotage that replaces the step of each component.
func withStep(step func(*cluster, Input) Outcome) func(*site) {
	return func(s *site) {
		for _, c := range s.components() {
			c.decide = func(in Input) Outcome { return step(c, in) }
		}
	}
}

func withPolicies(change func(*configv1alpha1.MaintenancePolicySpec)) func(*site) {
	return withInput(func(s *site, in *maintenance.Input) {
		for i, policy := range s.policies {
			change(&policy.Spec)
			in.Policies[i] = maintenance.PolicyFrom(&policy, nil)
		}
	})
}

func withOutlooks(change func(*maintenance.Outlook)) func(*site) {
	return withStep(func(c *cluster, in Input) Outcome {
		in.Outlooks = maps.Clone(in.Outlooks)
		for id, outlook := range in.Outlooks {
			change(&outlook)
			in.Outlooks[id] = outlook
		}
		return c.planner.Step(in)
	})
}

func TestEachCheckOfThePermitSimulationCanFail(t *testing.T) {
	t.Parallel()
	for check, sabotage := range map[string]func(*site){
		"budget":   withPolicies(func(spec *configv1alpha1.MaintenancePolicySpec) { spec.MaxUnavailable = percent(100) }),
		"topology": withPolicies(func(spec *configv1alpha1.MaintenancePolicySpec) { spec.TopologyKey = "" }),
		"window":   withPolicies(func(spec *configv1alpha1.MaintenancePolicySpec) { spec.Windows = nil }),
		"drained": withInput(func(_ *site, in *maintenance.Input) {
			in.Drains = map[string]maintenance.Drain{}
			for _, permit := range in.Ledger.Permits {
				in.Drains[permit.ID] = maintenance.Drain{}
			}
		}),
		"cordon": withInput(func(_ *site, in *maintenance.Input) {
			for _, node := range in.Nodes {
				node.Reports = slices.Clone(node.Reports)
				for i := range node.Reports {
					node.Reports[i].ObservedPermitID = ""
				}
			}
		}),
		"reboots": withInput(func(s *site, _ *maintenance.Input) {
			// The agents forget that they have restored.
			for _, m := range s.machines {
				if a := m.agents[s.net.component]; a.working != nil && a.working.Result == broken {
					a.runs, a.before, a.working.Result = a.before, a.runs, applied
				}
			}
		}),
		"reboot loop": withStep(func(c *cluster, in Input) Outcome {
			outcome := c.planner.Step(in)
			outcome.Release.Rollouts = slices.DeleteFunc(outcome.Release.Rollouts, func(r statev1alpha1.Rollout) bool { return r.Phase == statev1alpha1.RolloutRolledBack })
			return outcome
		}),
		"blocked":       withOutlooks(func(outlook *maintenance.Outlook) { outlook.Change = nil }),
		"false failure": withOutlooks(func(outlook *maintenance.Outlook) { outlook.Permit = nil }),
		"taken back": withStep(func(c *cluster, in Input) Outcome {
			spec := *in.Release.Spec
			spec.Permits, in.Release = nil, NewRelease(&spec, c.revision)
			outcome := c.planner.Step(in)
			outcome.Release.Permits = c.release.Spec.Permits
			return outcome
		}),
		"left out": withStep(func(c *cluster, in Input) Outcome {
			outcome := c.planner.Step(in)
			for _, r := range outcome.Release.Rollouts {
				if len(r.Deferred) > 0 && len(r.Waves) == 0 && r.Succeeded > 0 && r.Phase == statev1alpha1.RolloutAdvancing {
					maps.Copy(outcome.Release.Stable, r.Target)
					outcome.Release.Rollouts = nil
				}
			}
			return outcome
		}),
		"rest": withStep(func(c *cluster, in Input) Outcome {
			outcome := c.planner.Step(in)
			for i := range outcome.Release.Rollouts {
				outcome.Release.Rollouts[i].Disruptive = false
			}
			return outcome
		}),
	} {
		t.Run(check, func(t *testing.T) {
			for seed := range 500 {
				if strings.HasPrefix(simulatePermits(seed, sabotage).violation, check+":") {
					return
				}
			}
			t.Fatal("the check never noticed the sabotage")
		})
	}
}
