package rollout

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// State is a config's status in one word.
type State string

const (
	// Ready means that the spec has rolled out and its nodes are healthy.
	Ready State = "Ready"
	// Degraded means that the spec has rolled out, but a node is blocked or failing.
	Degraded State = "Degraded"
	// Reconciling means that the spec is on its way.
	Reconciling State = "Reconciling"
	// Held means that the spec may not go out, or not any further.
	Held State = "Held"
	// Failed means that the spec failed on its nodes.
	Failed State = "Failed"
	// Withdrawn means that the config is being deleted, and no node has it any more.
	Withdrawn State = "Withdrawn"
)

// Status is the status of one config.
type Status struct {
	State  State
	Reason string
	// Message is for status. Summary says the same without any text from configs
	// or agents, for Events and logs.
	Message, Summary string

	// Unestablished is true until the component's first rollout has finished.
	Unestablished  bool
	StableRevision string
	// RolloutID and Stage are set while a rollout advances, and WaitingUntil while it waits for a time.
	RolloutID, Stage string
	WaitingUntil     time.Time
	Nodes            configv1alpha1.NodeCounts
	Conflicts        []configv1alpha1.Conflict
	Failures         []configv1alpha1.Failure
	Permits          []configv1alpha1.NodePermitStatus
	// Unfinished is set while the config's rollout advances or rolls back.
	Unfinished *Unfinished
}

// Unfinished describes a rollout that still has nodes to move.
type Unfinished struct {
	// StartedAt is nil if a server of an earlier release has written the rollout.
	StartedAt *metav1.Time
	// WaitsFor is a reason of the Ready condition, such as Canary or Paused.
	WaitsFor string
}

// describe is the last phase. It returns the status of every config.
func describe(p *plan, h holds, waits map[rolloutKey]*wait, changes []nodeChange) map[string]*Status {
	rollouts := map[string]*rolloutView{}
	for _, r := range p.rollouts {
		view := newRolloutView(p, r, waits[r.key()])
		for _, config := range r.configs {
			rollouts[config] = view
		}
	}
	selections, conflicts := selectionsByConfig(p, rollouts), conflictsByConfig(p, h)
	changing := nodeChangesByConfig(p, changes)
	outgrown := overFleetLimit(p.costOf(p.assignment().groups))
	statuses, involved := map[string]*Status{}, nodesWithPermits(p)
	for name, config := range p.configs {
		r, selected := rollouts[name], selections[name]
		status := &Status{StableRevision: p.stable[name], Unestablished: !p.established, Nodes: selected.counts, Conflicts: conflicts[name]}
		status.Failures, status.Nodes.Failed = failuresOf(p, name, r, selected.failing, changing[name])
		status.Nodes.Updated -= changing[name].notUpdated
		status.Nodes.InFlight = int32(changing[name].byWait[inSlot].len())
		if r != nil {
			status.Nodes.InFlight += int32(len(r.index.attempts))
			status.Unfinished = r.describeUnfinished()
		}
		permits := permitsOf(p, name, involved, r, changing[name])
		status.Permits = listPermits(p, permits)
		switch why := h.edits[name]; {
		case h.settling[name], why == nil && r == nil && config.wanted() != p.stable[name]:
			status.set(Reconciling, configv1alpha1.ReasonSettling, "waiting %s for other edits of the same commit", p.settle)
		case why != nil:
			status.setHold(why)
		case r != nil && r.Phase == statev1alpha1.RolloutAdvancing:
			status.setAdvancing(name, r)
		case r != nil:
			status.setFailed(p, r)
		case config.Deleting:
			status.set(Withdrawn, string(Withdrawn), "no node has the config any more")
		default:
			status.setRolledOut(p, selected, changing[name])
			if status.State == Ready && permits.len() > 0 {
				status.Message += "; " + waitForPermits(p, permits).message
			}
			if outgrown != "" && config.Source.UsesNode() {
				status.Message += "; with the nodes that it has now, the component " + outgrown
			}
		}
		status.Summary = cmp.Or(status.Summary, status.Message)
		statuses[name] = status
	}
	return statuses
}

// selection describes the nodes that a config's current spec selects.
type selection struct {
	counts           configv1alpha1.NodeCounts
	failing, blocked nodeSet
	// firstBlocked is the rendering of the first blocked node.
	firstBlocked *render.Result
}

func selectionsByConfig(p *plan, rollouts map[string]*rolloutView) map[string]*selection {
	selections := map[string]*selection{}
	for name := range p.configs {
		selections[name] = &selection{}
	}
	for _, g := range p.assignment().groups {
		group, inFlight := summarizeGroup(p, g)
		for _, source := range g.class.selected {
			config, ok := p.configs[source.Name]
			if !ok || config.Source.Revision != source.Revision {
				continue
			}
			s := selections[source.Name]
			s.counts.Selected += group.counts.Selected
			s.counts.Unreported += group.counts.Unreported
			s.counts.Blocked += group.counts.Blocked
			if g.set.revisions[source.Name] == config.wanted() {
				s.counts.Updated += group.counts.Updated
				if r := rollouts[source.Name]; r != nil {
					s.counts.Updated -= inFlight[r.rolloutState]
				}
			}
			s.failing.addAll(group.failing)
			s.blocked.addAll(group.blocked)
			s.firstBlocked = cmp.Or(s.firstBlocked, group.firstBlocked)
		}
	}
	return selections
}

// summarizeGroup counts every listed node as updated. inFlight has how many of
// them hold a slot in each rollout.
func summarizeGroup(p *plan, g *nodeGroup) (s selection, inFlight map[*rolloutState]int32) {
	result := p.rendered(g)
	inFlight = map[*rolloutState]int32{}
	for _, node := range g.nodes {
		s.counts.Selected++
		if node.report == nil {
			s.counts.Unreported++
		}
		if p.assigned(node).listed {
			s.counts.Updated++
		}
		// A lost agent changes neither count, just as a NotReady Node does not.
		switch {
		case result.State == nodeconfigv1alpha1.ComponentBlocked:
			s.counts.Blocked++
			s.blocked.add(node.index)
			s.firstBlocked = result
		case node.failing():
			s.failing.add(node.index)
		}
		for _, r := range p.rollouts {
			if _, ok := r.index.attempts[node.ID]; ok {
				inFlight[r]++
			}
		}
	}
	return s, inFlight
}

// failuresOf lists and counts the config's failed nodes: those that failed in its
// rollout, then those that a rollback did not restore, then those that failed a node
// change, stay silent or report a failure.
func failuresOf(p *plan, name string, r *rolloutView, failing nodeSet, changes *nodeChangeView) (failures []configv1alpha1.Failure, count int32) {
	seen := sets.New[string]()
	add := func(revision string, f statev1alpha1.NodeFailure) {
		if !seen.Has(f.NodeName) && len(failures) < maxListed {
			failures = append(failures, configv1alpha1.Failure{NodeName: f.NodeName, Revision: revision, Reason: f.Reason, Message: f.Message, Time: f.Time})
		}
		seen.Insert(f.NodeName)
	}
	if r != nil {
		for _, f := range r.Failures {
			revision := r.Target[name]
			if f.DuringRollback {
				revision = p.stable[name]
			}
			add(revision, f)
		}
		for _, id := range r.Failed[min(len(r.Failures), len(r.Failed)):] {
			if node := p.byID[id]; node != nil {
				seen.Insert(node.Facts.Name)
			} else {
				count++ // it stays counted after its deletion
			}
		}
		for index := range r.notRestored.all() {
			if node := p.nodes[index]; !node.failing() {
				add(p.stable[name], statev1alpha1.NodeFailure{
					NodeName: node.Facts.Name, Reason: configv1alpha1.ReasonNotRestored, Message: "the agent has not confirmed the rollback",
				})
			}
		}
	}
	for _, f := range changes.failures {
		add(p.stable[name], f)
	}
	for _, f := range p.silent {
		if node := p.named(f.NodeName); p.configs[name].Source.Selects(node.Facts) {
			add(p.assigned(node).set.revisions[name], f)
		}
	}
	// Outdated failures go last, so that a full list has no others only if there are none.
	for _, outdated := range []bool{false, true} {
		first := len(failures)
		for index := range failing.all() {
			if node := p.nodes[index]; hasOutdatedFailure(p, node) == outdated {
				add(p.assigned(node).set.revisions[name], node.reportedFailure())
			}
		}
		for i := first; i < len(failures); i++ {
			failures[i].Outdated = outdated
		}
	}
	return failures, count + int32(len(seen))
}

// reportedFailure describes the report of a node that is failing.
func (n *nodeState) reportedFailure() statev1alpha1.NodeFailure {
	return statev1alpha1.NodeFailure{
		NodeName: n.Facts.Name, Reason: cmp.Or(n.report.Reason, string(nodeconfigv1alpha1.ResultFailed)), Message: n.report.Message,
		Time: n.report.LastTransitionTime,
	}
}

// hasOutdatedFailure reports whether the node failed a config that it no longer has.
func hasOutdatedFailure(p *plan, node *nodeState) bool {
	return node.failing() && owesReport(p, node)
}
