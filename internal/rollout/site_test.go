package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

const (
	bootTime      = 40 * time.Second // longer than simulatedTimeout
	rebootTimeout = 150 * time.Second
	drainTimeout  = 5 * time.Minute
)

// site is two components on the same machines, with the real decisions on permits.
// It stands in for the agents, the drain and the stored ledger.
type site struct {
	now time.Time
	// net and host share one map of nodes.
	net, host *cluster
	machines  map[string]*machine
	policies  []configv1alpha1.MaintenancePolicy
	ledger    statev1alpha1.PermitLedgerSpec
	drains    map[string]maintenance.Drain
	wakeAt    time.Time
	// decide is the step under test, which a test may wrap.
	decide func(maintenance.Input) maintenance.Outcome
	// disrupted is told of each disruptive apply or restore.
	disrupted func(c *cluster, name, hash string, disruption nodeconfigv1alpha1.Disruption)
}

// machine is what is true of a node, whatever its reports say.
type machine struct {
	boots int
	// upAt is the end of its reboot. One that is dead does not come up.
	upAt             time.Time
	dead, mustReboot bool
	// permitID is set while it has our cordon.
	permitID                            string
	foreignCordon, hasPods, protectsPod bool
	agents                              map[string]*agent
}

func (m *machine) cordoned() bool { return m.foreignCordon || m.permitID != "" }

// hostConfig is what a config does to a machine. A change of Kernel takes a reboot, and one
// of Unit a drain. The value "bad" fails its check, "frail" fails in the soak, and "brick" does not boot.
type hostConfig struct {
	hash         string
	Kernel, Unit string
}

func hostConfigOf(seen served) hostConfig {
	config := hostConfig{hash: seen.Hash}
	if seen.Config.Len() > 0 {
		if err := json.Unmarshal(seen.Config.Bytes(), &config); err != nil {
			panic(err)
		}
	}
	return config
}

func (h hostConfig) is(value string) bool { return h.Kernel == value || h.Unit == value }

func (h hostConfig) disruptionTo(next hostConfig) nodeconfigv1alpha1.Disruption {
	switch {
	case h.Kernel != next.Kernel:
		return nodeconfigv1alpha1.DisruptionReboot
	case h.Unit != next.Unit:
		return nodeconfigv1alpha1.DisruptionDrain
	}
	return ""
}

// agent follows the contract in docs/writing-an-agent.md.
type agent struct {
	runs, before hostConfig
	// drifted is true while a repair needs a drain.
	drifted bool
	// working is the report that it will send once it has finished with a permit.
	working *nodeconfigv1alpha1.ComponentStatus
	// failed has the disruptive hashes that have failed.
	failed []string
}

func newSite() *site {
	s := &site{net: newCluster(), host: newCluster(), machines: map[string]*machine{}, drains: map[string]maintenance.Drain{}, decide: maintenance.Step}
	s.now, s.host.component, s.host.nodes = s.net.now, "host", s.net.nodes
	s.disrupted = func(*cluster, string, string, nodeconfigv1alpha1.Disruption) {}
	return s
}

func (s *site) components() []*cluster { return []*cluster{s.host, s.net} }

func (s *site) setTime(now time.Time) { s.now, s.net.now, s.host.now = now, now, now }

func (s *site) addMachine(name string, labels map[string]string) {
	s.net.addNode(name, labels, true)
	s.host.report(name, nodeconfigv1alpha1.ComponentStatus{})
	s.machines[name] = &machine{hasPods: true, agents: map[string]*agent{s.net.component: {}, s.host.component: {}}}
}

func (s *site) removeMachine(name string) {
	delete(s.machines, name)
	delete(s.net.nodes, name)
}

func (s *site) addPolicy(name string, spec configv1alpha1.MaintenancePolicySpec) {
	spec.DrainTimeoutSeconds, spec.RebootTimeoutSeconds = int32(drainTimeout.Seconds()), int32(rebootTimeout.Seconds())
	policy := configv1alpha1.MaintenancePolicy{Spec: spec}
	policy.Name = name
	s.policies = append(s.policies, policy)
}

func (s *site) maintenanceNode(name string, components ...*cluster) *maintenance.Node {
	node, m := s.net.nodes[name], s.machines[name]
	result := &maintenance.Node{
		ID: node.ID, Facts: node.Facts, Ready: node.Ready, BootID: fmt.Sprint(m.boots), Reports: node.Reports,
		Marks: maintenance.Marks{Cordoned: m.cordoned(), PermitID: m.permitID},
	}
	for _, c := range components {
		if c.release != nil && (maintenance.HasNeed(node.Reports) || s.permitOf(name) != nil || len(c.release.Spec.Permits) > 0) {
			result.Components = append(result.Components, c.release.ForMaintenance(c.component, node, sharedCache))
		}
	}
	return result
}

func (s *site) permitOf(name string) *statev1alpha1.NodePermit {
	for i, permit := range s.ledger.Permits {
		if permit.Node == s.net.nodes[name].ID {
			return &s.ledger.Permits[i]
		}
	}
	return nil
}

// stepLedger reports whether the ledger has changed.
func (s *site) stepLedger() bool {
	s.setTime(s.now.Add(time.Millisecond))
	in := maintenance.Input{Ledger: s.ledger, Drains: s.drains, Gather: time.Second, Now: s.now}
	for i := range s.policies {
		in.Policies = append(in.Policies, maintenance.PolicyFrom(&s.policies[i], nil))
	}
	for _, name := range s.net.nodeNames() {
		in.Nodes = append(in.Nodes, s.maintenanceNode(name, s.components()...))
	}
	outcome, old := s.decide(in), s.ledger
	s.ledger, s.wakeAt, s.net.outlooks, s.host.outlooks = outcome.Ledger, outcome.WakeAt, outcome.Outlooks, outcome.Outlooks
	return !equality.Semantic.DeepEqual(old, s.ledger)
}

// drain makes the cordons follow the ledger, and evicts. It reports whether anything has changed.
func (s *site) drain() (changed bool) {
	for name, m := range s.machines {
		permit, id := s.permitOf(name), ""
		if permit != nil && permit.Phase != statev1alpha1.PermitSoaking {
			id = permit.ID
		}
		changed, m.permitID = changed || m.permitID != id, id
		m.hasPods = m.hasPods || !m.cordoned()
		if id == "" || permit.Phase != statev1alpha1.PermitDraining {
			continue
		}
		var drain maintenance.Drain
		if m.hasPods = m.hasPods && m.protectsPod; m.hasPods {
			drain.Blocker = &statev1alpha1.DrainBlocker{Reason: string(maintenance.WaitDisruptionBudget), Message: "a Pod may not be evicted"}
		}
		old, looked := s.drains[id]
		changed, s.drains[id] = changed || !looked || (old.Blocker == nil) != (drain.Blocker == nil), drain
	}
	return changed
}

// stepRelease reports whether the release has changed.
func (s *site) stepRelease(c *cluster) bool {
	wrote := c.step()
	s.setTime(c.now)
	return wrote
}

// answerOffers is the write that serves or declines the ledger's grants.
func (s *site) answerOffers(c *cluster) bool {
	if c.release == nil {
		return false
	}
	spec := *c.release.Spec
	spec.Permits = maintenance.Answer(c.component, spec.Permits, &s.ledger, func(id statev1alpha1.NodeID) *maintenance.Node {
		for name, node := range c.nodes {
			if node.ID == id {
				return s.maintenanceNode(name, c)
			}
		}
		return nil
	})
	if maps.Equal(spec.Permits, c.release.Spec.Permits) {
		return false
	}
	c.release = NewRelease(&spec, c.revision)
	return true
}

func (s *site) changeLeader() {
	clear(s.drains)
	s.net.changeLeader()
	s.host.changeLeader()
	s.stepLedger()
}

// runMachine moves a machine and its agents on, and reports whether anything has changed.
func (s *site) runMachine(name string) (changed bool) {
	m := s.machines[name]
	for _, c := range s.components() {
		if s.isUp(m) && c.nodes[name].Ready {
			changed = s.runAgent(c, name) || changed
		}
	}
	// Agents that are served the same permit act on it before the one reboot.
	if m.mustReboot {
		m.mustReboot, m.upAt, m.dead = false, s.now.Add(bootTime), m.agents[s.net.component].runs.is("brick") || m.agents[s.host.component].runs.is("brick")
	}
	if up := s.isUp(m); up != s.net.nodes[name].Ready {
		s.net.changeNode(name, func(node *Node) { node.Ready = up })
		if changed = true; up {
			m.boots++
		}
	}
	return changed
}

func (s *site) isUp(m *machine) bool { return !m.dead && !m.upAt.After(s.now) }

func (s *site) switchTo(c *cluster, name string, next hostConfig, forHash string) {
	m := s.machines[name]
	a := m.agents[c.component]
	disruption := a.runs.disruptionTo(next)
	if disruption == "" && a.drifted {
		disruption = nodeconfigv1alpha1.DisruptionDrain
	}
	a.runs, a.before, a.drifted = next, a.runs, false
	if disruption != "" {
		s.disrupted(c, name, forHash, disruption)
	}
	m.mustReboot = m.mustReboot || disruption == nodeconfigv1alpha1.DisruptionReboot
}

func (s *site) runAgent(c *cluster, name string) bool {
	a, old := s.machines[name].agents[c.component], *c.nodes[name].Report(c.component)
	if a.working != nil && a.working.Result == applied && a.runs.is("bad") {
		a.failed, a.working.Result, a.working.AppliedHash = append(a.failed, a.runs.hash), nodeconfigv1alpha1.ResultFailed, a.before.hash
		s.switchTo(c, name, a.before, a.runs.hash)
		return true
	}
	if a.working != nil {
		c.report(name, *a.working)
		a.working = nil
		return true
	}
	seen := c.served(name)
	next, wanted := a.plan(seen, old), hostConfigOf(seen)
	if next.Needs == nil && next.AppliedHash != old.AppliedHash {
		s.switchTo(c, name, wanted, seen.Hash)
	}
	var permit nodeconfigv1alpha1.Permit
	if c.release != nil {
		permit = c.release.ServedPermit(c.nodes[name].ID)
	}
	if permit.ID != "" && permit.ID != old.ObservedPermitID {
		next.ObservedPermitID = permit.ID
		if need := next.Needs; need != nil && need.Hash == permit.Hash && permit.Disruption.Covers(need.Disruption) {
			if next.Needs, a.working = nil, &next; need.Restore {
				wanted, next.AppliedHash = a.before, a.before.hash
			} else {
				next.ObservedHash, next.ObservedAttemptID, next.Result, next.AppliedHash = seen.Hash, seen.attemptID, applied, seen.Hash
			}
			s.switchTo(c, name, wanted, need.Hash)
			return true
		}
	}
	if equality.Semantic.DeepEqual(next, old) {
		return false
	}
	c.report(name, next)
	return true
}

// plan returns the report that the agent sends if it is served no permit.
func (a *agent) plan(seen served, report nodeconfigv1alpha1.ComponentStatus) nodeconfigv1alpha1.ComponentStatus {
	if report.Needs != nil && report.Needs.Restore {
		return report
	}
	report.Needs = nil
	newAttempt := seen.attemptID != "" && seen.attemptID != report.ObservedAttemptID
	disruption := a.runs.disruptionTo(hostConfigOf(seen))
	if disruption == "" && a.drifted {
		disruption = nodeconfigv1alpha1.DisruptionDrain
	}
	switch {
	case seen.Hash == "" || seen.waiting, slices.Contains(a.failed, seen.Hash) && !newAttempt && disruption != "":
	case disruption != "":
		report.Needs = &nodeconfigv1alpha1.Need{Hash: seen.Hash, Disruption: disruption}
	case seen.Hash != report.ObservedHash || newAttempt:
		report.ObservedHash, report.ObservedAttemptID, report.Result, report.AppliedHash = seen.Hash, seen.attemptID, applied, seen.Hash
	}
	return report
}

// failSoaks fails the frail configs on the nodes that have their workloads back.
func (s *site) failSoaks() (changed bool) {
	for _, name := range s.net.nodeNames() {
		for _, c := range s.components() {
			m := s.machines[name]
			a, report := m.agents[c.component], *c.nodes[name].Report(c.component)
			disruption := a.runs.disruptionTo(a.before)
			soaking := s.isUp(m) && m.hasPods && a.working == nil && report.ObservedAttemptID != "" && report.ObservedAttemptID == c.served(name).attemptID
			if soaking && a.runs.is("frail") && disruption != "" && !nodestate.IsFailure(&report) {
				a.failed, report.Result, changed = append(a.failed, a.runs.hash), nodeconfigv1alpha1.ResultFailed, true
				report.Needs = &nodeconfigv1alpha1.Need{Hash: a.runs.hash, Disruption: disruption, Restore: true}
				c.report(name, report)
			}
		}
	}
	return changed
}

// actors returns everything that acts on its own. Each reports whether it has changed anything.
func (s *site) actors() []func() bool {
	actors := []func() bool{s.stepLedger, s.drain, s.failSoaks}
	for _, c := range s.components() {
		actors = append(actors, func() bool { return s.stepRelease(c) }, func() bool { return s.answerOffers(c) })
	}
	for _, name := range s.net.nodeNames() {
		actors = append(actors, func() bool { return s.runMachine(name) })
	}
	return actors
}

// nextWake returns when time alone changes something, or zero.
func (s *site) nextWake() time.Time {
	times := []time.Time{s.wakeAt, s.net.outcome.WakeAt, s.host.outcome.WakeAt}
	for _, m := range s.machines {
		if !m.dead && m.upAt.After(s.now) {
			times = append(times, m.upAt)
		}
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// runUntil lets everything act until done reports true or the time has come. It
// reports false if the actors do not stop changing things.
func (s *site) runUntil(end time.Time, done func() bool) bool {
	const maxBusyRounds = 1000
	for busy := 0; busy < maxBusyRounds; {
		changed := false
		for _, act := range s.actors() {
			changed = act() || changed
		}
		if done() {
			return true
		}
		if changed {
			busy++
			continue
		}
		next := s.nextWake()
		if next.IsZero() || next.After(end) {
			s.setTime(end)
			return true
		}
		if next.After(s.now) {
			s.setTime(next)
		}
	}
	return false
}

func (s *site) describe() string {
	var lines []string
	for _, c := range s.components() {
		for _, name := range slices.Sorted(maps.Keys(c.outcome.Statuses)) {
			status := c.outcome.Statuses[name]
			lines = append(lines, fmt.Sprintf("%s/%s %s: %s %v", c.component, name, status.Reason, status.Message, status.Failures))
		}
		if c.release != nil {
			data, _ := json.Marshal(c.release.Spec)
			lines = append(lines, strings.ReplaceAll(string(data), `"`, ""))
		}
	}
	return fmt.Sprintf("%s\nledger at %s: %+v", strings.Join(lines, "\n"), s.now.Format(time.Stamp), s.ledger)
}
