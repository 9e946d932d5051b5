package rollout

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// start makes one rollout of the edits. It takes the place of the rollouts that
// they take over, and inherits their slots and what they gave to nodes.
func start(p *plan, edits []*edit, now *clock) *plan {
	draft := statev1alpha1.Rollout{Phase: statev1alpha1.RolloutAdvancing, Target: union(edits)}
	draft.ID, draft.StartedAt = now.newRolloutID(draft.Target), now.second()
	rollouts, position := slices.Clone(p.rollouts), len(p.rollouts)
	for _, e := range edits {
		if e.takesOver == nil {
			continue
		}
		old := freeze(p, e.takesOver)
		draft.Layers = append(draft.Layers, old.Layers...)
		draft.Waves = append(draft.Waves, old.Waves...)
		draft.Recovering = append(draft.Recovering, old.Recovering...)
		draft.Returning = append(draft.Returning, returning(p, &old, draft.Target)...)
		draft.SawAgent = draft.SawAgent || old.SawAgent && old.Phase == statev1alpha1.RolloutAdvancing
		i := slices.Index(rollouts, e.takesOver)
		if e.takesOver.unfinished() {
			position = min(position, i)
		}
		rollouts = slices.Delete(rollouts, i, i+1)
	}
	draft.TopologyKey = p.settings(&draft).topologyKey
	draft.Topology = topologyOf(p.fleet, draft.Target, draft.TopologyKey)
	draft.Stages = newStages(p, draft.Target)

	// A revert of something that no node has needs no rollout.
	if r := p.newRolloutState(draft); !p.established || !r.restores || len(r.Layers) > 0 || len(r.Waves) > 0 {
		rollouts = slices.Insert(rollouts, min(position, len(rollouts)), r)
	}
	return p.with(func(next *release) { next.rollouts = rollouts })
}

// returning returns the configs that target brings back to their stable revision,
// although the frozen rollout has been taking nodes off it as a revert.
func returning(p *plan, old *statev1alpha1.Rollout, target statev1alpha1.Revisions) []string {
	var configs []string
	for _, config := range slices.Sorted(maps.Keys(old.Target)) {
		reverting := old.Phase == statev1alpha1.RolloutAdvancing && p.revertsConfig(config, old.Target[config])
		if len(old.Layers) > 0 && target[config] == p.stable[config] && (reverting || slices.Contains(old.Returning, config)) {
			configs = append(configs, config)
		}
	}
	return configs
}

// topologyOf returns the nodes that the target affects, by their value of the label.
func topologyOf(f *fleet, target statev1alpha1.Revisions, label string) map[string][]statev1alpha1.NodeID {
	if label == "" {
		return nil
	}
	topology, affected := map[string][]statev1alpha1.NodeID{}, f.affectedClasses(target)
	for _, node := range f.nodes {
		if value := node.place(label).topology; affected.has(node.classIndex) {
			topology[value] = append(topology[value], node.ID)
		}
	}
	return topology
}

// freeze returns the rollout with its order reset, its slots marked as inherited,
// and the nodes that it has reached in a layer. A layer lists its nodes, so a
// node that joins later does not get its revisions.
func freeze(p *plan, r *rolloutState) statev1alpha1.Rollout {
	next := r.draft()
	next.Layers, next.Watermark, next.Ahead, next.Stages, next.Stage = nil, "", nil, nil, 0
	next.Deferred = nil
	for i := range next.Waves {
		next.Waves[i].Inherited = true
	}
	inLayer := map[statev1alpha1.NodeID]bool{}
	addLayer := func(revisions statev1alpha1.Revisions, untried []*render.Source, has func(*nodeState) bool) {
		var ids []statev1alpha1.NodeID
		for _, node := range p.nodes {
			if has(node) {
				ids, inLayer[node.ID] = append(ids, node.ID), true
			}
		}
		if len(ids) > 0 {
			layer := statev1alpha1.Layer{Revisions: maps.Clone(revisions), Nodes: ids}
			for _, source := range untried {
				if !slices.ContainsFunc(ids, func(id statev1alpha1.NodeID) bool { return source.Selects(p.byID[id].Facts) }) {
					layer.Untried = append(layer.Untried, source.Revision)
				}
			}
			next.Layers = append(next.Layers, layer)
		}
	}
	for i, l := range r.index.layers {
		addLayer(l.revisions, l.untried, func(node *nodeState) bool {
			return l.has(node.Node) && (!r.index.reached(node.Node) || r.mayReturnTo(i, node))
		})
	}
	if !p.established || !r.restores {
		addLayer(r.Target, r.index.stages.untried, func(node *nodeState) bool {
			// A node that no revision selects must not get one through a later label.
			// In a first rollout, though, it has been told Absent and stays so.
			return r.index.reached(node.Node) && (!p.established || r.affected.has(node.classIndex))
		})
	}

	// Only a node that still has a failed revision needs to recover from it.
	failed := slices.Concat(r.Recovering, r.Failed)
	slices.Sort(failed)
	next.Recovering = slices.DeleteFunc(slices.Compact(failed), func(id statev1alpha1.NodeID) bool { return !inLayer[id] })
	return next
}

// mayReturnTo reports whether the node would have the layer's revisions again if its
// slot were taken back.
func (r *rolloutState) mayReturnTo(i int, node *nodeState) bool {
	attempt := r.index.attempts[node.ID]
	if r.restores || attempt == "" || node.report == nil || node.report.ObservedAttemptID == attempt {
		return false
	}
	return !slices.ContainsFunc(r.index.layers[i+1:], func(later layer) bool {
		return later.has(node.Node) && sets.KeySet(later.revisions).IsSuperset(sets.KeySet(r.index.layers[i].revisions))
	})
}

// fail halts the rollout, or starts its rollback if its settings say so and there is
// something to go back to.
func fail(p *plan, r *rolloutState) *plan {
	draft := freeze(p, r)
	draft.Attempts = p.attempts(r.Target)
	if !r.settings.rollBack || !p.established || len(r.Returning) > 0 {
		draft.Phase = statev1alpha1.RolloutHalted
		p, _ = p.replace(r, draft)
		return p
	}
	draft.Phase = statev1alpha1.RolloutRollingBack
	p, r = p.replace(r, draft)
	return p.reorder(r, 0)
}

// finish ends a rollout that has reached every node.
func finish(p *plan, r *rolloutState) *plan {
	if r.Phase == statev1alpha1.RolloutRollingBack {
		// The record stays, so that the target is not tried again.
		draft := r.draft()
		draft.Phase = statev1alpha1.RolloutRolledBack
		draft.Watermark, draft.Topology, draft.Ahead, draft.Layers, draft.Recovering = "", nil, nil, nil, nil
		draft.Deferred, draft.Disruptive = nil, false
		p, _ = p.replace(r, draft)
		return p
	}
	return p.with(func(next *release) {
		next.stable, next.previous = maps.Clone(p.stable), maps.Clone(p.previous)
		leftByRevert := sets.New(p.leftByRevert...)
		for config, revision := range r.Target {
			if p.revertsConfig(config, revision) {
				leftByRevert.Insert(config)
			} else if revision != p.stable[config] {
				leftByRevert.Delete(config)
			}
			switch old := p.stable[config]; {
			case revision == "":
				delete(next.stable, config)
				delete(next.previous, config)
			case old == "":
				next.stable[config] = revision
			case old != revision:
				next.stable[config], next.previous[config] = revision, old
			}
		}
		next.leftByRevert = slices.Sorted(maps.Keys(leftByRevert))
		next.established, next.silent = true, slices.Concat(p.silent, r.Failures)
		next.rollouts = slices.DeleteFunc(next.rollouts, func(other *rolloutState) bool { return other == r })
	})
}
