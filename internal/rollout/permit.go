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
