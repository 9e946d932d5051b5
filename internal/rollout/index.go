package rollout

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// overlay is a set of revisions to lay over others, with a key that identifies it.
type overlay struct {
	revisions statev1alpha1.Revisions
	key       string
}

func newOverlay(revisions statev1alpha1.Revisions) overlay {
	var key strings.Builder
	for _, config := range slices.Sorted(maps.Keys(revisions)) {
		key.WriteString(config + "=" + revisions[config] + ",")
	}
	return overlay{revisions, key.String()}
}

// rolloutIndex tells quickly what one rollout has given a node.
type rolloutIndex struct {
	topologyKey     string
	topology        map[statev1alpha1.NodeID]string
	watermark       place
	ahead, deferred sets.Set[statev1alpha1.NodeID]
	attempts        map[statev1alpha1.NodeID]string
	layers          []layer
	// slotSets has what each slot was given for, under a Gradual policy.
	slotSets map[statev1alpha1.NodeID]statev1alpha1.RevisionSet
	stages   stageIndex
	// undoing is true while the rollout goes back after a failure, and rolledBack once it has.
	undoing, rolledBack bool

	// target and stable are the two ways in which the rollout can end, and
	// destination is the one that it is heading for.
	target, stable, destination overlay
}

type layer struct {
	overlay
	nodes   sets.Set[statev1alpha1.NodeID]
	untried []*render.Source
}

func (l *layer) has(node *Node) bool { return l.nodes.Has(node.ID) && !selectsNode(l.untried, node) }

func newRolloutIndex(rollout *statev1alpha1.Rollout, stable statev1alpha1.Revisions, sources map[string]*render.Source) rolloutIndex {
	before := statev1alpha1.Revisions{}
	for config := range rollout.Target {
		before[config] = stable[config]
	}
	r := rolloutIndex{
		topologyKey: rollout.TopologyKey,
		watermark:   parsePlace(rollout.Watermark),
		ahead:       sets.New(rollout.Ahead...),
		deferred:    sets.New(rollout.Deferred...),
		undoing:     isUndoing(rollout, before),
		rolledBack:  rollout.Phase == statev1alpha1.RolloutRolledBack,
		attempts:    map[statev1alpha1.NodeID]string{},
		target:      newOverlay(rollout.Target),
		stable:      newOverlay(before),
		slotSets:    map[statev1alpha1.NodeID]statev1alpha1.RevisionSet{},
		stages:      newStageIndex(rollout, before, sources),
	}
	if len(rollout.Topology) > 0 {
		r.topology = map[statev1alpha1.NodeID]string{}
	}
	for value, ids := range rollout.Topology {
		for _, id := range ids {
			r.topology[id] = value
		}
	}
	r.destination = r.target
	if rollout.Phase == statev1alpha1.RolloutRollingBack {
		r.destination = r.stable
	}
	for _, wave := range rollout.Waves {
		maps.Copy(r.slotSets, wave.RevisionSets)
		for id := range wave.Nodes {
			r.attempts[id] = wave.AttemptID
			if !wave.Inherited {
				// A relabel must not take a revision from a node that is trying it.
				r.ahead.Insert(id)
			}
		}
	}
	for _, l := range rollout.Layers {
		r.layers = append(r.layers, layer{newOverlay(l.Revisions), sets.New(l.Nodes...), sourcesOf(sources, l.Untried...)})
	}
	return r
}

func (r *rolloutIndex) place(node *Node) place {
	if value, ok := r.topology[node.ID]; ok {
		return place{value, node.rank}
	}
	return node.place(r.topologyKey)
}

func (r *rolloutIndex) passed(node *Node) bool {
	if stage := r.stages.of(node); stage != r.stages.current {
		return stage < r.stages.current
	}
	return !r.deferred.Has(node.ID) && r.place(node).compare(r.watermark) <= 0
}

func (r *rolloutIndex) reached(node *Node) bool {
	return r.passed(node) || r.ahead.Has(node.ID) && r.stages.mayKeep(node)
}

// appendLayers appends what the node was given before this rollout began.
func (r *rolloutIndex) appendLayers(overlays []overlay, node *Node) []overlay {
	for _, l := range r.layers {
		if l.has(node) {
			overlays = append(overlays, l.overlay)
		}
	}
	return overlays
}

// appendOverlays appends what the node has on top of the stable revisions.
func (r *rolloutIndex) appendOverlays(overlays []overlay, node *Node) []overlay {
	if r.reached(node) {
		return append(overlays, r.destination)
	}
	return r.appendLayers(overlays, node)
}
