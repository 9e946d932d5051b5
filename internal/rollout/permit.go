package rollout

import (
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
	for i, rollout := range r.Spec.Rollouts {
		_, holdsSlot := r.rollouts[i].attempts[node.ID]
		c.RollingBack = c.RollingBack || rollout.Phase == statev1alpha1.RolloutRollingBack && holdsSlot && r.rollouts[i].reached(node)
	}
	return c
}
