package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

func (s *permitSimulation) violate(check, format string, args ...any) {
	if s.violation == "" {
		s.violation = check + ": " + fmt.Sprintf(format, args...)
		s.logf("%s", s.describe())
	}
}

// watch puts the checks around every decision and disruption.
func (s *permitSimulation) watch() {
	s.disrupted = s.checkDisruption
	decide := s.decide
	s.decide = func(in maintenance.Input) maintenance.Outcome {
		outcome := decide(in)
		for _, event := range outcome.Events {
			s.logf("  %s: %s", event.Node.Facts.Name, event.Message)
		}
		s.checkPermits(outcome.Ledger)
		return outcome
	}
	for _, c := range s.components() {
		step := c.decide
		c.decide = func(in Input) Outcome {
			outcome := step(in)
			s.checkSlots(c, outcome)
			return outcome
		}
	}
}

// rebootCause is a hash of a component on a node.
type rebootCause struct{ node, component, hash string }

// maxAttempts is how often a node may be given one hash: in a rollout, and in the
// rollback of each of the three configs that change.
const maxAttempts = 4

// checkDisruption: nothing disruptive happens on a node that is not drained, no node reboots
// more than twice for one attempt, and attempts do not go on unless a person asks again.
func (s *permitSimulation) checkDisruption(c *cluster, name, hash string, disruption nodeconfigv1alpha1.Disruption) {
	m := s.machines[name]
	s.logf("  %s: %s of %s to %+v", name, disruption, c.component, m.agents[c.component].runs)
	if m.hasPods || !m.cordoned() {
		s.violate("drained", "%s had a %s while it was in service", name, disruption)
	}
	if m.agents[c.component].runs.is("brick") {
		s.wasDead.Insert(name)
	}
	if disruption != nodeconfigv1alpha1.DisruptionReboot {
		return
	}
	key := rebootCause{name, c.component, hash}
	attempt := m.agents[c.component].working.ObservedAttemptID
	s.reboots[key] = append(s.reboots[key], attempt)
	if len(slices.DeleteFunc(slices.Clone(s.reboots[key]), func(other string) bool { return other != attempt })) > 2 {
		s.violate("reboots", "%s has rebooted three times for %s in the attempt %q", name, hash, attempt)
	} else if len(s.reboots[key]) > 2*maxAttempts {
		s.violate("reboot loop", "%s has rebooted for %s in the attempts %q", name, hash, s.reboots[key])
	}
}

// selections returns the policies, and the nodes of each. The last is for all other nodes.
func (s *permitSimulation) selections() ([]configv1alpha1.MaintenancePolicySpec, [][]string) {
	var specs []configv1alpha1.MaintenancePolicySpec
	var nodes [][]string
	others := sets.KeySet(s.machines)
	for _, policy := range s.policies {
		names := slices.DeleteFunc(s.net.nodeNames(), func(name string) bool {
			return policy.Spec.NodeSelector != nil && string(policy.Spec.NodeSelector.MatchLabels["pool"]) != s.net.nodes[name].Facts.Labels["pool"]
		})
		specs, nodes, others = append(specs, policy.Spec), append(nodes, names), others.Delete(names...)
	}
	return append(specs, configv1alpha1.MaintenancePolicySpec{}), append(nodes, sets.List(others))
}

// checkPermits: the nodes that hold a permit, or act on one, never pass a budget or span two
// racks. A new permit takes a node out of service only within the budget and the window.
func (s *permitSimulation) checkPermits(next statev1alpha1.PermitLedgerSpec) {
	specs, selected := s.selections()
	for i, spec := range specs {
		var holders, down, added []string
		racks, budget := sets.New[string](), 1
		if spec.MaxUnavailable != nil {
			budget = spec.MaxUnavailable.IntValue()
		}
		for _, name := range selected[i] {
			node, m := s.net.nodes[name], s.machines[name]
			listed := slices.ContainsFunc(next.Permits, func(permit statev1alpha1.NodePermit) bool { return permit.Node == node.ID })
			unavailable := !node.Ready || m.foreignCordon
			s.anyFailure = s.anyFailure || slices.ContainsFunc(node.Reports, func(r nodeconfigv1alpha1.ComponentStatus) bool { return nodestate.IsFailure(&r) })
			if listed || m.agents[s.net.component].working != nil || m.agents[s.host.component].working != nil {
				holders = append(holders, name)
				racks.Insert(node.Facts.Labels[spec.TopologyKey])
			} else if unavailable {
				down = append(down, name)
			}
			if listed && s.permitOf(name) == nil && !unavailable {
				added = append(added, name)
			}
		}
		closed := len(spec.Windows) > 0 && !s.inWindow()
		switch {
		case len(holders) > budget, len(added) > 0 && len(holders)+len(down) > budget:
			s.violate("budget", "%v hold permits and %v are down, with a budget of %d", holders, down, budget)
		case len(racks) > 1:
			s.violate("topology", "%v hold permits in the racks %v", holders, sets.List(racks))
		case len(added) > 0 && closed && !s.anyFailure && len(s.wasDead) == 0:
			s.violate("window", "%v got a permit while the window was closed", added)
		}
	}
}

// checkSlots: a wait or a reboot fails no node, a slot is not taken back from an agent that is
// using its permit, and a rollout does not finish while it has not reached a node that is serving.
func (s *permitSimulation) checkSlots(c *cluster, outcome Outcome) {
	for _, status := range outcome.Statuses {
		s.seen.Insert(status.Reason)
		for _, permit := range status.Permits {
			s.seen.Insert(permit.Phase, permit.Reason)
		}
		for _, failure := range status.Failures {
			if strings.HasPrefix(failure.Reason, "Node") && !s.wasDead.Has(failure.NodeName) {
				s.violate("false failure", "%+v", failure)
			}
		}
	}
	var next *Release
	finished := !maps.Equal(c.release.Spec.Stable, outcome.Release.Stable)
	for name, node := range c.nodes {
		a := s.machines[name].agents[c.component]
		if a.working == nil && !finished || s.wasDead.Has(name) {
			continue
		}
		if next == nil {
			next = NewRelease(outcome.Release, c.revision)
		}
		before, after := c.release.ForMaintenance(c.component, node, sharedCache), next.ForMaintenance(c.component, node, sharedCache)
		if a.working != nil && before.AttemptID != "" && before.Hash == a.working.ObservedHash && after.Hash != before.Hash {
			s.violate("taken back", "%s is using its permit, and is no longer served that config", name)
		}
		inStep := nodestate.Runs(node.Report(c.component), before.Hash) && !nodestate.IsFailure(node.Report(c.component)) && !a.drifted
		if finished && inStep && after.Hash != "" && after.Hash != before.Hash && after.AttemptID == "" {
			s.violate("left out", "a rollout of %s finished before %s had its turn", c.component, name)
		}
	}
}

func (s *permitSimulation) run(d time.Duration, done func() bool) {
	if s.violation == "" && !s.runUntil(s.now.Add(d), func() bool { return s.violation != "" || done() }) {
		s.violate("rest", "the writes do not stop")
	}
}

// checkFixGetsThrough: whatever waits, a harmless change rolls out. Only nodes that have
// a disruptive change of their own to make, or are dead, may keep it waiting.
func (s *permitSimulation) checkFixGetsThrough() {
	s.run(2*time.Second, func() bool { return false }) // so that the fix is a commit of its own
	s.logf("fix")
	for _, c := range s.components() {
		c.apply("fix", content("", 0, `{"fix":1}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0)), MaxUnavailable: percent(100)})
	}
	waits := func(c *cluster) bool {
		status := c.outcome.Statuses["fix"]
		return status == nil || status.State == Reconciling && status.StableRevision == ""
	}
	s.run(fixTime, func() bool { return !slices.ContainsFunc(s.components(), waits) })
	for _, c := range s.components() {
		if s.violation != "" || !waits(c) {
			continue
		}
		status := c.outcome.Statuses["fix"]
		innocent := slices.ContainsFunc(status.Permits, func(permit configv1alpha1.NodePermitStatus) bool {
			a := s.machines[permit.NodeName].agents[c.component]
			return a.runs.disruptionTo(hostConfigOf(c.served(permit.NodeName))) == "" && !a.drifted && c.nodes[permit.NodeName].Report(c.component).Needs == nil
		})
		if len(status.Permits) == 0 || innocent || status.Reason == configv1alpha1.ReasonWaitingForTurn {
			s.violate("blocked", "the fix of %s is left %s: %s", c.component, status.Reason, status.Message)
		}
	}
}

// checkEnd: once nothing is in the way, every cordon of ours is lifted except on nodes that
// never came back. Once those are deleted, every rollout ends and no agent needs a permit.
func (s *permitSimulation) checkEnd() {
	s.logf("end")
	for i := range s.policies {
		s.policies[i].Spec.Paused = false
	}
	for _, c := range s.components() {
		for name := range c.configs {
			c.changeConfig(name, func(config *Config) { config.Policy.Paused = false })
		}
	}
	for _, name := range s.net.nodeNames() {
		m := s.machines[name]
		m.foreignCordon, m.protectsPod, m.dead = false, false, m.dead && s.random.IntN(2) == 0
	}
	for deleted := true; deleted && s.violation == ""; {
		busyAt := s.now
		s.run(60*24*time.Hour, func() bool {
			if !s.isIdle() {
				busyAt = s.now
			}
			return s.now.Sub(busyAt) > time.Hour && !s.inWindow()
		})
		deleted = false
		for _, name := range s.net.nodeNames() {
			if m := s.machines[name]; m.dead {
				s.removeMachine(name)
				deleted = true
			} else if m.permitID != "" || s.permitOf(name) != nil {
				s.violate("cordon", "%s is back, and keeps its permit", name)
			}
		}
	}
	for _, c := range s.components() {
		for name, status := range c.outcome.Statuses {
			behindAnother := status.Reason == configv1alpha1.ReasonWaitingForSlot && strings.Contains(status.Message, "rollout has moved on")
			if status.State == Reconciling && !behindAnother && len(s.machines) > 0 || status.Reason == configv1alpha1.ReasonRollingBack || len(status.Permits) > 0 {
				s.violate("rest", "%s of %s is left %s: %s", name, c.component, status.Reason, status.Message)
			}
		}
	}
}

func (s *permitSimulation) inWindow() bool {
	return s.now.Sub(s.now.Truncate(24*time.Hour)) < maintenanceWindow
}

// isIdle reports whether no live node is under maintenance, and only a dead one keeps others waiting.
func (s *permitSimulation) isIdle() bool {
	anyDead := false
	for name, m := range s.machines {
		if anyDead = anyDead || m.dead; !m.dead && (s.permitOf(name) != nil || m.permitID != "") {
			return false
		}
	}
	return anyDead || !slices.ContainsFunc(s.components(), func(c *cluster) bool {
		waits := slices.ContainsFunc(slices.Collect(maps.Values(c.outcome.Statuses)), func(status *Status) bool { return len(status.Permits) > 0 })
		return waits || !c.outcome.WakeAt.IsZero()
	})
}
