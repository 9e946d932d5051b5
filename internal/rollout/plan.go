package rollout

import (
	"maps"
	"slices"
	"sync"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// plan is a release together with what follows from it for the fleet. A plan is
// never changed. Every change makes a new one through with, which derives the
// rest again, so derived state cannot go stale.
type plan struct {
	*fleet
	release
	// assignment says which revisions each node has. It is worked out on first use.
	assignment func() *assignment
	// evidence says what is known about each revision set, likewise.
	evidence func() *evidence
}

// release is the stored part of a plan. Plans share its maps and slices, so a
// change replaces them.
type release struct {
	// exists is true if the component had release state before this step.
	exists           bool
	established      bool
	stable, previous statev1alpha1.Revisions
	heldAttempts     map[string]int32
	silent           []statev1alpha1.NodeFailure
	rollouts         []*rolloutState
	leftByRevert     []string
	policy           *configv1alpha1.ComponentPolicySpec
	// nodeChanges is nil unless the policy is Gradual.
	nodeChanges *statev1alpha1.NodeChanges
	// permits belong to package maintenance. A step only reads them.
	permits map[statev1alpha1.NodeID]statev1alpha1.ReleasedPermit
}

func (r *release) gradual() bool { return r.nodeChanges != nil }

func newPlan(f *fleet, stored *Release) *plan {
	spec := &statev1alpha1.ComponentReleaseSpec{}
	if stored != nil {
		spec = stored.Spec.DeepCopy()
	}
	p := &plan{fleet: f, release: release{
		exists: stored != nil, established: spec.Established, heldAttempts: spec.HeldAttempts, silent: spec.Silent,
		leftByRevert: spec.LeftByRevert, policy: spec.Policy, nodeChanges: spec.NodeChanges, permits: spec.Permits,
		stable: statev1alpha1.Revisions{}, previous: statev1alpha1.Revisions{},
	}}
	maps.Copy(p.stable, spec.Stable)
	maps.Copy(p.previous, spec.Previous)
	for _, rollout := range spec.Rollouts {
		// Follow an attempt down, so that a rise still counts after a GitOps tool has reset it.
		for name, attempt := range rollout.Attempts {
			if config, ok := f.configs[name]; ok {
				rollout.Attempts[name] = min(attempt, config.Policy.Attempt)
			}
		}
		p.rollouts = append(p.rollouts, p.newRolloutState(rollout))
	}
	return p.derived()
}

func (p *plan) derived() *plan {
	p.assignment, p.evidence = sync.OnceValue(p.assign), sync.OnceValue(p.gatherEvidence)
	return p
}

// with returns the plan after a change to its release.
func (p *plan) with(change func(*release)) *plan {
	next := &plan{fleet: p.fleet, release: p.release}
	next.rollouts = slices.Clone(p.rollouts)
	change(&next.release)
	return next.derived()
}

// replace returns the plan with the draft in place of a rollout, and the draft's state in it.
func (p *plan) replace(old *rolloutState, draft statev1alpha1.Rollout) (*plan, *rolloutState) {
	r := p.newRolloutState(draft)
	return p.with(func(next *release) { next.rollouts[slices.Index(next.rollouts, old)] = r }), r
}

// reorder returns the plan with the rollout at another place in the queue.
func (p *plan) reorder(r *rolloutState, position int) *plan {
	current := slices.Index(p.rollouts, r)
	if current == position {
		return p
	}
	return p.with(func(next *release) {
		next.rollouts = slices.Insert(slices.Delete(next.rollouts, current, current+1), position, r)
	})
}

// spec returns the release to store, or nil if there should be none yet.
func (p *plan) spec() *statev1alpha1.ComponentReleaseSpec {
	if !p.exists && !p.established && len(p.rollouts) == 0 && len(p.heldAttempts) == 0 && p.policy == nil {
		return nil
	}
	spec := &statev1alpha1.ComponentReleaseSpec{
		Established: p.established, Stable: p.stable, Previous: p.previous, HeldAttempts: p.heldAttempts, Silent: p.silent,
		FormatVersion: statev1alpha1.ReleaseFormatVersion, LeftByRevert: p.leftByRevert, Policy: p.policy, NodeChanges: p.nodeChanges,
		Permits: p.permits,
	}
	for _, r := range p.rollouts {
		spec.Rollouts = append(spec.Rollouts, r.Rollout)
	}
	return spec
}

// rolloutState is a stored rollout together with what follows from it. Like a
// plan it is never changed: edit a draft, and call plan.replace. It depends only
// on the stable revisions of its own configs, which no other rollout changes.
type rolloutState struct {
	statev1alpha1.Rollout
	// configs are the keys of Target, sorted.
	configs  []string
	index    rolloutIndex
	settings settings
	affected classSet
	// restores is true if it is heading for the stable revisions. It then cannot
	// fail, because there is nothing better to go back to.
	restores bool
	// superseded is true while an edit or a retry waits to take it over.
	superseded bool
}

func (p *plan) newRolloutState(rollout statev1alpha1.Rollout) *rolloutState {
	r := &rolloutState{
		Rollout: rollout, configs: slices.Sorted(maps.Keys(rollout.Target)),
		index: newRolloutIndex(&rollout, p.stable, p.renderer.sources), settings: p.settings(&rollout), affected: p.affectedClasses(rollout.Target),
		superseded: p.attemptRose(rollout.Attempts),
	}
	r.restores = rollout.Phase == statev1alpha1.RolloutRollingBack || r.index.target.key == r.index.stable.key && len(rollout.Returning) == 0
	for name, revision := range rollout.Target {
		if config, ok := p.configs[name]; ok && config.wanted() != revision {
			r.superseded = true
		}
	}
	return r
}

// draft returns a copy of the stored rollout that may be edited.
func (r *rolloutState) draft() statev1alpha1.Rollout { return *r.DeepCopy() }

// rolloutKey identifies a rollout across the plans of one step.
type rolloutKey string

// key relies on a config being in at most one rollout.
func (r *rolloutState) key() rolloutKey { return rolloutKey(r.index.target.key) }

// unfinished reports whether the rollout still has nodes to move.
func (r *rolloutState) unfinished() bool {
	return r.Phase == statev1alpha1.RolloutAdvancing || r.Phase == statev1alpha1.RolloutRollingBack
}

// assignment says which revisions each node has under one plan.
type assignment struct {
	stable *revisionSet
	groups []*nodeGroup
	// byNode is indexed like fleet.nodes.
	byNode []nodeAssignment
}

type nodeAssignment struct {
	set *revisionSet
	// listed is false until the component's first rollout has reached the node.
	listed bool
}

// nodeGroup is the nodes of one class that have the same revisions.
type nodeGroup struct {
	class      *nodeClass
	classIndex int
	set        *revisionSet
	nodes      []*nodeState
}

func (g *nodeGroup) addTo(nodes *nodeSet) {
	for _, node := range g.nodes {
		nodes.add(node.index)
	}
}

func (p *plan) assign() *assignment {
	a := &assignment{stable: p.renderer.set(p.stable), byNode: make([]nodeAssignment, len(p.nodes))}
	groups := map[classInSet]*nodeGroup{}
	var overlays []overlay
	for _, node := range p.nodes {
		overlays = overlays[:0]
		for _, r := range p.rollouts {
			overlays = r.index.appendOverlays(overlays, node.Node)
		}
		set := p.renderer.with(a.stable, overlays...)
		a.byNode[node.index] = nodeAssignment{set: set, listed: p.established || len(overlays) > 0}
		group := groups[classInSet{node.class, set}]
		if group == nil {
			group = &nodeGroup{class: node.class, classIndex: node.classIndex, set: set}
			groups[classInSet{node.class, set}] = group
			a.groups = append(a.groups, group)
		}
		group.nodes = append(group.nodes, node)
	}
	return a
}

func (p *plan) assigned(node *nodeState) nodeAssignment { return p.assignment().byNode[node.index] }

// rendered returns what the group's nodes are served.
func (p *plan) rendered(g *nodeGroup) *render.Result { return p.renderer.render(g.class, g.set) }

// hash returns the node's hash with the overlays added. It is empty if the node would
// be left alone: because it is blocked, or because Absent is withheld from it.
func (p *plan) hash(node *nodeState, overlays ...overlay) string {
	hash := p.renderer.render(node.class, p.renderer.with(p.assigned(node).set, overlays...)).Hash
	if hash == render.AbsentHash && node.Uninitialized {
		return ""
	}
	return hash
}

// revisionSet identifies the revisions that select the node, with the overlays added.
func (p *plan) revisionSet(node *nodeState, overlays ...overlay) statev1alpha1.RevisionSet {
	return p.renderer.digest(node.class, p.renderer.with(p.assigned(node).set, overlays...))
}

// changesNode reports whether the rollout has another config for the node than it has now.
func (p *plan) changesNode(r *rolloutState, node *nodeState) bool {
	return isChange(node, p.assigned(node).listed, p.hash(node), p.hash(node, r.index.destination))
}

// targetChangesNode reports whether the rollout's target gives the node another
// config than the stable revisions do.
func (p *plan) targetChangesNode(r *rolloutState, node *nodeState) bool {
	return isChange(node, p.established, p.hash(node, r.index.stable), p.hash(node, r.index.target))
}

// canProve reports whether a success of the node would say something about the rollout's target.
func (p *plan) canProve(r *rolloutState, node *nodeState) bool {
	return p.targetChangesNode(r, node) || len(r.Returning) > 0 && p.changesNode(r, node)
}

// isNew is like targetChangesNode, but in a first rollout any config counts as new.
func (p *plan) isNew(r *rolloutState, node *nodeState) bool {
	if p.established {
		return p.targetChangesNode(r, node)
	}
	hash := p.hash(node, r.index.target)
	return hash != "" && hash != render.AbsentHash
}

// isChange compares two hashes. A node that is blocked or not listed has been
// left alone, so it runs what its agent reports.
func isChange(node *nodeState, listed bool, before, after string) bool {
	if !listed || before == "" {
		before = node.applied()
	}
	return after != "" && after != before
}
