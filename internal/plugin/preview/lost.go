package preview

import (
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// warnOfLostAgents names the nodes that would be given a change with no agent to apply it.
func (p *predictor) warnOfLostAgents(before, after *finalState) {
	var lost []string
	for i, node := range after.Nodes {
		if nodestate.IsLost(node.Report(after.Component)) && before.render(p.cache, i).Hash != after.render(p.cache, i).Hash {
			lost = append(lost, node.Facts.Name)
		}
	}
	if len(lost) > 0 {
		p.warn("%s has lost its agent on %s (%s); rollouts treat such a node as NotReady, and it changes only when its agent returns",
			after.Component, terminal.Count(len(lost), "node"), terminal.Sample(lost, len(lost)))
	}
}
