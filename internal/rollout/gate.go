package rollout

import (
	"slices"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// A gate can keep an unfinished rollout from starting more nodes. Open slots
// still close. A rollout that waits at a gate yields its turn to other rollouts,
// and its configs' status shows the wait.
//
// To add a gate, implement this and list it in gates. One that opens at a set
// time asks the clock, which schedules the next step.
type gate interface {
	// check returns why the rollout must wait, or nil.
	check(p *plan, r *rolloutState, now *clock) *wait
}

// wait is why a rollout does not move.
type wait struct {
	reason, message string
	// hold is set, in place of the other two, if the user has to fix something.
	hold *hold
	// until is when the wait ends, if that is known.
	until time.Time
	// parked are the nodes that get no slot while they can get no permit.
	parked nodeSet
}

// gates returns all gates. The first one that is closed is the one that status shows.
func gates(h holds) gateList { return append(userGates(h), haltGate{}, stageGate{}, permitGate{}) }

// userGates returns the gates that stay closed until someone changes an object.
func userGates(h holds) gateList {
	return gateList{validityGate{h.rollouts}, pauseGate{}, missingConfigGate{}, takeoverGate{}, policyGate{}}
}

type gateList []gate

func (list gateList) check(p *plan, r *rolloutState, now *clock) *wait {
	for _, g := range list {
		if w := g.check(p, r, now); w != nil {
			return w
		}
	}
	return nil
}

// validityGate stops a rollout that would now block a node.
type validityGate struct{ holds map[rolloutKey]*hold }

func (g validityGate) check(_ *plan, r *rolloutState, _ *clock) *wait {
	if why := g.holds[r.key()]; why != nil {
		return &wait{hold: why}
	}
	return nil
}

// pauseGate stops a rollout, or a rollback, while one of its configs is paused.
type pauseGate struct{}

func (pauseGate) check(p *plan, r *rolloutState, _ *clock) *wait {
	for _, name := range r.configs {
		if p.configs[name].Policy.Paused {
			return &wait{reason: configv1alpha1.ReasonPaused, message: "paused by spec.rollout.paused on " + name}
		}
	}
	return nil
}

// missingConfigGate stops a rollout when one of its configs has vanished, as in
// a half-finished restore, because its rollout settings are gone with it.
type missingConfigGate struct{}

func (missingConfigGate) check(p *plan, r *rolloutState, _ *clock) *wait {
	for _, name := range slices.Backward(r.configs) {
		if _, ok := p.configs[name]; !ok && r.Phase == statev1alpha1.RolloutAdvancing {
			return &wait{reason: configv1alpha1.ReasonPaused, message: "paused until the ClusterConfig " + name + " exists again"}
		}
	}
	return nil
}

// takeoverGate stops a rollout whose target is out of date. A rollback goes on.
type takeoverGate struct{}

func (takeoverGate) check(_ *plan, r *rolloutState, _ *clock) *wait {
	if r.superseded && r.Phase == statev1alpha1.RolloutAdvancing {
		return &wait{reason: configv1alpha1.ReasonSettling, message: "waiting for a newer edit to take over"}
	}
	return nil
}

// policyGate stops a rollout while the policy cannot be read, because it may ask for a wait.
type policyGate struct{}

func (policyGate) check(p *plan, r *rolloutState, _ *clock) *wait {
	if p.policyError == nil || r.skipsGates(p) {
		return nil
	}
	return &wait{hold: newHold(configv1alpha1.ReasonInvalidPolicy, "held: the ComponentPolicy %s cannot be used: %v", p.component, p.policyError)}
}

// haltGate stops a rollout whose canaries could only try revision sets that have
// failed already, on nodes that changed outside it.
type haltGate struct{}

func (haltGate) check(p *plan, r *rolloutState, _ *clock) *wait {
	if !p.gradual() || len(p.nodeChanges.Trials) == 0 || r.restores || progressOf(&r.Rollout).succeeded+r.ownSlots() > 0 || decidingNode(p, r) != nil {
		return nil
	}
	nodes := p.nodesWhere(func(node *nodeState) bool { return r.inStage(node) && p.canProve(r, node) && leadsToHalt(p, r, node) })
	if nodes.len() == 0 {
		return nil
	}
	return &wait{hold: newHold(configv1alpha1.ReasonNodeChangeHalted,
		"held: what %s would get has failed on a node that changed outside the rollout; edit the config, or raise spec.rollout.attempt on that node's configs",
		p.describeNodes(nodes))}
}

// skipsGates reports whether the rollout goes back, which no policy may delay.
func (r *rolloutState) skipsGates(p *plan) bool {
	return r.Phase == statev1alpha1.RolloutRollingBack || p.isRevert(&r.Rollout)
}
