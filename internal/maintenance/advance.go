package maintenance

import (
	"fmt"
	"slices"
	"time"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

const (
	// A node that is given back rests for as long as its drain took, up to maxRetryDelay.
	maxRetryDelay = 10 * time.Minute
	// givenBackMemory is how long it then stays behind the others. It spans weekly windows.
	givenBackMemory = 15 * 24 * time.Hour
	// gatherFactor times Input.Gather is how long a drained node waits for an agent that
	// has been served a change and has not answered.
	gatherFactor = 10
	// maxBoots is one reboot to apply and one to restore.
	maxBoots = 2
)

// adopt adds the permits that a release serves and the ledger does not know.
func (s *step) adopt(node *nodeState) {
	for _, c := range node.Components {
		served := c.Permit
		if served == nil || served.Declined || node.echoes(c.Name, served.ID) {
			continue
		}
		known := node.permit != nil && slices.ContainsFunc(node.permit.Grants, func(g statev1alpha1.Grant) bool {
			return g.Component == c.Name && (node.permit.ID == served.ID || g.State == statev1alpha1.GrantFinished)
		})
		switch applying := node.permit != nil && node.permit.Phase == statev1alpha1.PermitApplying; {
		case known, applying && node.permit.ID != served.ID:
			continue // one permit at a time
		case !applying:
			node.permit = &statev1alpha1.NodePermit{ID: served.ID, Node: node.ID, NodeName: node.Facts.Name}
			s.enter(node.permit, statev1alpha1.PermitApplying)
		}
		s.grant(node, c, nodeconfigv1alpha1.Need{Hash: served.Hash, Disruption: served.Disruption})
	}
}

// advance moves a permit on by at most one phase, or removes it.
func (s *step) advance(node *nodeState) {
	switch node.permit.Phase {
	case statev1alpha1.PermitDraining:
		s.advanceDrain(node)
	case statev1alpha1.PermitSoaking:
		s.soak(node)
	default:
		s.advanceGrants(node)
	}
}

func (s *step) advanceDrain(node *nodeState) {
	permit, requests := node.permit, node.admissible()
	drain, looked := s.Drains[permit.ID]
	if looked {
		permit.Blocker = drain.Blocker
	}
	waitsForPods := permit.Blocker != nil && permit.Blocker.Reason == string(WaitForPods)
	drained := looked && drain.Blocker == nil && node.Cordoned && node.PermitID == permit.ID && len(requests) > 0
	switch stopped := s.stopped(node); {
	case stopped != nil:
		s.endDrain(node, EventDrainCanceled, stopped.Message)
	case len(requests) == 0 && !node.mayAskSoon(true): // an eviction can itself change a config that lists Pods
		s.endDrain(node, EventDrainCanceled, "no agent needs the drain any more")
	case permit.Exempt && looked && !node.Empty:
		s.endDrain(node, EventDrainCanceled, "the node is no longer new and empty, so it waits for the budget")
	case waitsForPods && node.closed() != nil && node.purpose() != goBack:
		s.endDrain(node, EventDrainCanceled, "the window closed before any Pod was evicted")
	case drained:
		if s.due(permit.Since.Add(s.Gather)) && (!node.mayAskSoon(false) || s.due(permit.Since.Add(gatherFactor*s.Gather))) {
			s.offer(node, requests)
		}
	case s.due(permit.Since.Add(node.drainTimeout())):
		message := fmt.Sprintf("the drain did not finish within %s", node.drainTimeout())
		if permit.Blocker != nil {
			message += ": " + permit.Blocker.Message
		}
		node.givenBack = &statev1alpha1.GivenBack{Node: node.ID, RetryAt: *s.after(min(node.drainTimeout(), maxRetryDelay)), Message: message}
		s.endDrain(node, EventDrainTimedOut, message)
	}
}

// endDrain gives the node back. If it was soaking before the drain, it carries on with that.
func (s *step) endDrain(node *nodeState, reason EventReason, message string) {
	s.tell(node, reason, message)
	if s.enter(node.permit, statev1alpha1.PermitSoaking); !node.unsettled() {
		node.permit = nil
	}
}

func (s *step) offer(node *nodeState, requests []request) {
	node.givenBack = nil
	s.enter(node.permit, statev1alpha1.PermitApplying)
	for _, r := range requests {
		s.grant(node, r.component, r.need)
	}
	s.tell(node, EventDrained, "the node is drained, and permit "+node.permit.ID+" goes to "+describeRequests(requests))
}

func (s *step) grant(node *nodeState, c Component, need nodeconfigv1alpha1.Need) {
	permit := node.permit
	permit.Grants = append(slices.DeleteFunc(permit.Grants, func(g statev1alpha1.Grant) bool { return g.Component == c.Name }),
		statev1alpha1.Grant{Component: c.Name, Need: need, AttemptID: c.AttemptID, State: statev1alpha1.GrantOffered})
	if need.Disruption == nodeconfigv1alpha1.DisruptionReboot {
		permit.RebootDeadline, permit.BootID = s.after(node.rebootTimeout()), node.BootID
		s.due(permit.RebootDeadline.Time)
	}
}

// advanceGrants follows the releases' answers and the agents' echoes.
func (s *step) advanceGrants(node *nodeState) {
	permit, open := node.permit, false
	var grants []statev1alpha1.Grant
	for _, grant := range permit.Grants {
		c := node.component(grant.Component)
		answered := c.Permit != nil && c.Permit.ID == permit.ID
		switch {
		case grant.State == statev1alpha1.GrantFinished:
		case answered && c.Permit.Declined, grant.State == statev1alpha1.GrantOffered && c.Name == "":
			continue // an offer to a release that has been deleted cannot be answered
		case (answered || grant.State == statev1alpha1.GrantServed) && node.echoes(grant.Component, permit.ID):
			grant.State = statev1alpha1.GrantFinished
		case answered:
			grant.State = statev1alpha1.GrantServed
		}
		open = open || grant.State != statev1alpha1.GrantFinished
		grants = append(grants, grant)
	}
	permit.Grants = grants
	if open || !node.readyFor(grants) {
		s.watchDeadline(node)
	} else {
		s.soak(node)
	}
}

func (s *step) watchDeadline(node *nodeState) {
	permit := node.permit
	if permit.RebootDeadline != nil && node.BootID != permit.BootID && permit.Boots < maxBoots {
		permit.BootID, permit.Boots, permit.RebootDeadline = node.BootID, permit.Boots+1, s.after(node.rebootTimeout())
	}
	was := permit.Overdue
	deadline, _ := node.deadline()
	if permit.Overdue = s.due(deadline); permit.Overdue && !was {
		s.tell(node, EventNotBack, Standing{Permit: permit}.describePermit())
	}
}

// soak holds the permit of a node whose agents have finished, until its slots have
// settled. A node that must go back keeps its share of the budget for that.
func (s *step) soak(node *nodeState) {
	switch {
	case node.purpose() == goBack && !node.permit.Exempt && s.barrier(node) == nil:
		s.startDrain(node)
	case !node.unsettled():
		node.permit = nil
		s.tell(node, EventFinished, "the node no longer holds a permit")
	case node.permit.Phase != statev1alpha1.PermitSoaking:
		s.enter(node.permit, statev1alpha1.PermitSoaking)
		s.tell(node, EventSoaking, Standing{Permit: node.permit}.describePermit())
	}
}

// unsettled reports whether the node still holds a slot that its permit covered. A slot
// that needs another permit does not count, or the two would wait for each other.
func (n *nodeState) unsettled() bool {
	return slices.ContainsFunc(n.permit.Grants, func(g statev1alpha1.Grant) bool {
		report := n.report(g.Component)
		return g.AttemptID != "" && g.AttemptID == n.component(g.Component).AttemptID &&
			report != nil && (report.Needs == nil || report.ObservedAttemptID == g.AttemptID)
	})
}
