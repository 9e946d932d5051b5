package nodestate

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Node is everything that the state of a whole node depends on.
type Node struct {
	// Served are the entries of its NodeConfig, sorted by name. Their configs are not needed.
	Served  []nodeconfigv1alpha1.Component
	Reports []nodeconfigv1alpha1.ComponentStatus
	BootID  string
}

// Component returns one component of the node, whether or not it is served.
func (n Node) Component(name string, awaited bool) Component {
	c := Component{Served: nodeconfigv1alpha1.Component{Name: name}, BootID: n.BootID, Awaited: awaited}
	i, served := slices.BinarySearchFunc(n.Served, name, func(c nodeconfigv1alpha1.Component, name string) int { return cmp.Compare(c.Name, name) })
	if served {
		c.Served = n.Served[i]
	}
	for i := range n.Reports {
		if n.Reports[i].Name == name {
			c.Report = &n.Reports[i]
		}
	}
	return c
}

// State returns the worst state of the node's components. awaited names those
// that an unfinished rollout has not changed on this node yet.
func (n Node) State(awaited []string) State {
	state := NotSelected
	for _, served := range n.Served {
		state = Worse(state, n.Component(served.Name, false).State())
	}
	for _, report := range n.Reports {
		state = Worse(state, n.Component(report.Name, false).State())
	}
	for _, name := range awaited {
		state = Worse(state, n.Component(name, true).State())
	}
	return state
}

// Reason returns the reason of the Ready condition that stands for the state.
func (s State) Reason() string {
	switch s {
	case InStep:
		return nodeconfigv1alpha1.ReasonApplied
	case NotSelected:
		return nodeconfigv1alpha1.ReasonNoConfig
	}
	return string(s)
}

// Ready returns the Ready condition of the node's NodeConfig. It is narrower than
// State: it only asks whether the node runs the configs that it is served now, so
// a node that waits for a rollout, or removes a component, is Ready. One that waits
// for a slot is not, because it does not run the config that it has been given.
//
// The condition's time is that of the latest report or loss, or created. That is the
// closest thing to a transition time that all replicas agree on. The reason and
// the message go into resourceVersions, so replicas of different versions agree
// on preconditions only while this wording stays the same.
func (n Node) Ready(created metav1.Time) metav1.Condition {
	condition := metav1.Condition{Type: nodeconfigv1alpha1.ConditionReady, Status: metav1.ConditionTrue, LastTransitionTime: created}
	worst, problems := NotSelected, map[State][]string{}
	note := func(state State, component, text string) {
		worst, problems[state] = Worse(worst, state), append(problems[state], component+": "+text)
	}
	for i := range n.Reports {
		report := &n.Reports[i]
		if IsFailure(report) {
			note(Failed, report.Name, reportedFailure(report))
		}
		if IsLost(report) {
			note(Lost, report.Name, LostText(report))
		}
		for _, at := range []*metav1.Time{report.LastTransitionTime, report.LostSince} {
			if at != nil && at.After(condition.LastTransitionTime.Time) {
				condition.LastTransitionTime = *at
			}
		}
	}
	for _, served := range n.Served {
		component := n.Component(served.Name, false)
		switch state, why := component.classify(); {
		case state == Blocked:
			note(state, served.Name, served.Message)
		case state == NoAgent:
			note(state, served.Name, "no agent has registered")
		case why == awaitsSlot:
			note(state, served.Name, "waiting for a slot")
		case why == awaitsPermit || why == usesPermit:
			note(state, served.Name, component.describePermit(why))
		case why == notApplied:
			note(state, served.Name, "not applied yet")
		case why == notAppliedInThisBoot:
			note(state, served.Name, "not applied since the node rebooted")
		case served.State == nodeconfigv1alpha1.ComponentPresent:
			worst = Worse(worst, InStep)
		}
	}
	condition.Reason = worst.Reason()
	if worst == NotSelected {
		condition.Message = "no config selects this node"
	} else if worst != InStep {
		condition.Status, condition.Message = metav1.ConditionFalse, strings.Join(problems[worst], "; ")
	}
	return condition
}

func reportedFailure(report *nodeconfigv1alpha1.ComponentStatus) string {
	if report.Reason == "" {
		return cmp.Or(report.Message, "the agent reports a failure")
	}
	return FailureText(report.Reason, report.Message)
}
