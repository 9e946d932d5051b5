package maintenance

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// noteLostAgents returns the nodes with agentLost set. A node counts as NotReady only
// for the component whose agent is lost, and all components share one budget. So it uses
// the budget while that component has a change that needs permits, anywhere in the fleet.
func noteLostAgents(nodes []*Node, ledger statev1alpha1.PermitLedgerSpec) []*Node {
	disruptive := sets.New[string]()
	for _, permit := range ledger.Permits {
		for _, grant := range permit.Grants {
			disruptive.Insert(grant.Component)
		}
	}
	for _, node := range nodes {
		for _, component := range node.Deferred {
			if !nodestate.IsLost(node.report(component)) {
				disruptive.Insert(component)
			}
		}
		for _, r := range node.requests() {
			disruptive.Insert(r.component.Name)
		}
	}
	nodes = slices.Clone(nodes)
	for i, node := range nodes {
		if slices.ContainsFunc(node.Reports, func(report nodeconfigv1alpha1.ComponentStatus) bool {
			return nodestate.IsLost(&report) && disruptive.Has(report.Name)
		}) {
			noted := *node
			noted.agentLost, nodes[i] = true, &noted
		}
	}
	return nodes
}

// readyFor reports whether the node is Ready, and has its agent, for each of the grants.
func (n *Node) readyFor(grants []statev1alpha1.Grant) bool {
	return !slices.ContainsFunc(grants, func(g statev1alpha1.Grant) bool { return !n.Ready || nodestate.IsLost(n.report(g.Component)) })
}
