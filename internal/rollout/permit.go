package rollout

import (
	"maps"
	"slices"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// ServedPermit returns the permit that the node is served, or the zero value.
func (r *Release) ServedPermit(node statev1alpha1.NodeID) nodeconfigv1alpha1.Permit {
	if entry := r.Spec.Permits[node]; !entry.Declined {
		return entry.Permit
	}
	return nodeconfigv1alpha1.Permit{}
}

// ForMaintenance returns what this release gives the node. It renders.
func (r *Release) ForMaintenance(component string, node *Node, cache *render.Cache) maintenance.Component {
	assigned := r.Assign(node)
	c := maintenance.Component{Name: component, AttemptID: assigned.AttemptID}
	if assigned.Listed {
		c.Hash = cache.Render(assigned.Sources, node.Facts).Hash
	}
	if assigned.NeedsSlot && !nodestate.Runs(node.Report(component), c.Hash) {
		c.Hash = ""
	}
	if entry, ok := r.Spec.Permits[node.ID]; ok {
		c.Permit = &entry
	}
	hashWith := func(o overlay) string {
		overlays, _ := r.overlays(node)
		return cache.Render(r.sourcesOf(node, append(overlays, o)), node.Facts).Hash
	}
	c.RollingBack = slices.ContainsFunc(r.rollouts, func(index rolloutIndex) bool {
		return index.undoesFailure(node, nodestate.AppliedHash(node.Report(component)), hashWith)
	})
	return c
}

// undoesFailure reports whether the rollout takes the node off revisions that have failed.
// A finished rollback still does for a node that was down in its turn.
func (r *rolloutIndex) undoesFailure(node *Node, applied string, hashWith func(overlay) string) bool {
	if r.rolledBack {
		return applied == hashWith(r.target) && applied != hashWith(r.stable)
	}
	return r.undoing && slices.ContainsFunc(r.layers, func(l layer) bool { return l.has(node) })
}

// isUndoing reports whether the rollout goes back to the stable revisions after a failure.
func isUndoing(rollout *statev1alpha1.Rollout, stable statev1alpha1.Revisions) bool {
	reverts := rollout.Phase == statev1alpha1.RolloutAdvancing && len(rollout.Returning) == 0 && maps.Equal(rollout.Target, stable)
	return rollout.Phase == statev1alpha1.RolloutRollingBack || reverts && len(rollout.Recovering) > 0
}

// IsDisruptive reports whether an unfinished change is known to need permits.
func (r *Release) IsDisruptive() bool {
	return slices.ContainsFunc(r.Spec.Rollouts, needsPermits) || r.Gradual() && len(r.Spec.NodeChanges.Disruptive) > 0
}

func needsPermits(rollout statev1alpha1.Rollout) bool {
	return rollout.Disruptive && (rollout.Phase == statev1alpha1.RolloutAdvancing || rollout.Phase == statev1alpha1.RolloutRollingBack)
}

// Defers reports whether the node has yet to be given a change that needs permits. Its
// agent asks for none meanwhile. It may render.
func (r *Release) Defers(component string, node *Node, cache *render.Cache) bool {
	if !r.IsDisruptive() || node.Report(component) == nil {
		return false
	}
	for i, rollout := range r.Spec.Rollouts {
		if needsPermits(rollout) && r.awaitsIn(i, node) {
			return true
		}
	}
	assigned := r.Assign(node)
	return assigned.NeedsSlot &&
		slices.ContainsFunc(r.Spec.NodeChanges.Disruptive, func(c statev1alpha1.DisruptiveChange) bool { return c.RevisionSet == digestOf(assigned.Sources) }) &&
		!nodestate.Runs(node.Report(component), cache.Render(assigned.Sources, node.Facts).Hash)
}
