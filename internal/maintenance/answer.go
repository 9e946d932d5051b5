package maintenance

import (
	"maps"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// Answer returns the permits that the component's release should have in place of
// stored. lookup returns a node as that same release serves it, or nil if the Node is gone.
func Answer(
	component string, stored map[statev1alpha1.NodeID]statev1alpha1.ReleasedPermit,
	ledger *statev1alpha1.PermitLedgerSpec, lookup func(statev1alpha1.NodeID) *Node,
) map[statev1alpha1.NodeID]statev1alpha1.ReleasedPermit {
	next := maps.Clone(stored)
	maps.DeleteFunc(next, func(id statev1alpha1.NodeID, entry statev1alpha1.ReleasedPermit) bool {
		node := lookup(id)
		return entry.Declined || node == nil || node.echoes(component, entry.ID)
	})
	for _, permit := range ledger.Permits {
		for _, grant := range permit.Grants {
			if grant.Component != component {
				continue
			}
			entry, node := stored[permit.Node], lookup(permit.Node)
			switch {
			case node == nil, grant.State == statev1alpha1.GrantFinished:
				delete(next, permit.Node)
				continue
			case entry.ID != permit.ID:
				entry = statev1alpha1.ReleasedPermit{
					Permit:   nodeconfigv1alpha1.Permit{ID: permit.ID, Hash: grant.Need.Hash, Disruption: grant.Need.Disruption},
					Declined: grant.State == statev1alpha1.GrantOffered && !node.accepts(permit.ID, grant),
				}
			}
			if next == nil {
				next = map[statev1alpha1.NodeID]statev1alpha1.ReleasedPermit{}
			}
			next[permit.Node] = entry
		}
	}
	if len(next) == 0 {
		return nil
	}
	return next
}

// accepts reports whether the node is still cordoned for the permit, and still needs the grant.
func (n *Node) accepts(permitID string, grant statev1alpha1.Grant) bool {
	r, current := n.request(n.component(grant.Component))
	return current && r.need == grant.Need && n.Cordoned && n.PermitID == permitID
}
