package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
)

// nodesWithPermits returns the nodes that ask for a permit for this component, or
// hold one and a slot.
func nodesWithPermits(p *plan) []*nodeState {
	var nodes []*nodeState
	for _, node := range p.nodes {
		if p.need(node) != nil || p.usesPermit(node) || node.outlook.Permit != nil && p.holdsSlot(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (p *plan) holdsSlot(node *nodeState) bool {
	if p.gradual() {
		return p.evidence().inSlot.Has(node.ID)
	}
	return slices.ContainsFunc(p.rollouts, func(r *rolloutState) bool { return r.index.attempts[node.ID] != "" })
}

// permitsOf returns the config's nodes that hold or wait for a permit. r may be nil.
func permitsOf(p *plan, config string, involved []*nodeState, r *rolloutView, changes *nodeChangeView) nodeSet {
	nodes := slices.Clone(changes.byWait[forPermit])
	if r != nil {
		nodes.addAll(r.wait.parked)
	}
	for _, node := range involved {
		// A node with a slot needs its permit for that change, and not for its other configs.
		ownSlot := changes.byWait[inSlot].has(node.index) || r != nil && r.index.attempts[node.ID] != ""
		if ownSlot || p.classesOf[config].has(node.classIndex) && !p.holdsSlot(node) {
			nodes.add(node.index)
		}
	}
	return nodes
}

func permitStatus(p *plan, node *nodeState) (status configv1alpha1.NodePermitStatus, until time.Time) {
	status.NodeName = node.Facts.Name
	standing := maintenance.Standing{Permit: node.outlook.Permit, Needs: []string{p.component}, Wait: p.permitWait(node)}
	word, message := standing.Describe()
	if status.Message = message; standing.Permit != nil {
		status.Phase, until = word, node.outlook.Deadline
	} else if status.Reason = word; standing.Wait != nil {
		until = standing.Wait.Until
	}
	if !until.IsZero() {
		status.Until = &metav1.Time{Time: until.Truncate(time.Second)}
	}
	return status, until
}

// listPermits describes the first of the nodes, holders first.
func listPermits(p *plan, nodes nodeSet) []configv1alpha1.NodePermitStatus {
	var list []configv1alpha1.NodePermitStatus
	for _, holders := range []bool{true, false} {
		for index := range nodes.all() {
			if node := p.nodes[index]; len(list) < maxListed && (node.outlook.Permit != nil) == holders {
				status, _ := permitStatus(p, node)
				list = append(list, status)
			}
		}
	}
	return list
}

// waitForPermits describes nodes that hold a permit or wait for one. It has a part for
// each phase and reason, and its time is that of the first wait to end.
func waitForPermits(p *plan, nodes nodeSet) wait {
	type group struct {
		first configv1alpha1.NodePermitStatus
		nodes nodeSet
	}
	var groups []*group
	w := wait{reason: configv1alpha1.ReasonWaitingForPermit}
	for index := range nodes.all() {
		status, until := permitStatus(p, p.nodes[index])
		i := slices.IndexFunc(groups, func(g *group) bool { return g.first.Phase == status.Phase && g.first.Reason == status.Reason })
		if i < 0 {
			i, groups = len(groups), append(groups, &group{first: status})
		}
		groups[i].nodes.add(index)
		if status.Phase == "" && !until.IsZero() && (w.until.IsZero() || until.Before(w.until)) {
			w.until = until
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(b.first.Phase, a.first.Phase) })
	var parts []string
	for _, g := range groups {
		part := "waiting for a permit for " + p.describeNodes(g.nodes)
		if g.first.Phase != "" {
			part = fmt.Sprintf("maintenance of %s is in phase %s", p.describeNodes(g.nodes), g.first.Phase)
		}
		if g.first.Message != "" {
			part += ": " + g.first.Message
		}
		parts = append(parts, part)
	}
	w.message = strings.Join(parts, "; ")
	return w
}
