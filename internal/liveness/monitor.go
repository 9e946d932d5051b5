package liveness

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Conditions are what the leader knows about the circumstances of agents.
type Conditions struct {
	// AvailableSince is the end of the last interruption of the aggregated API. It is
	// zero during one.
	AvailableSince time.Time
	// Rebooting has the nodes that are within the timeout of a permitted reboot.
	Rebooting sets.Set[string]
}

// Monitor is one leader's knowledge of the agents. A new leader starts with a new one.
//
// A step is a call of Begin, then of Hear, Doubt and Interrupt for what the replicas
// answer, then of Close if CallEnded, and then of Open if there are Suspects.
type Monitor struct {
	timing Timing
	now    time.Time
	// agents is nil before the first step.
	agents map[Agent]*record
	// interrupted and doubted are the times of the last Interrupt and Doubt.
	interrupted, doubted time.Time
	// called are the agents of the open roll call, which is callAge steps old.
	called  []Agent
	callAge int
}

type record struct {
	// due is when the next heartbeat should arrive at the latest.
	due time.Time
	// notBefore keeps the agent off a Roll until then.
	notBefore time.Time
	// vouched is true if only a roll call has shown that the agent is alive.
	vouched bool
}

// NewMonitor returns a Monitor that has heard nobody.
func NewMonitor(timing Timing) *Monitor { return &Monitor{timing: timing} }

// Begin starts a step. watched are the agents that send heartbeats and are not marked lost.
func (m *Monitor) Begin(now time.Time, watched []Agent, conditions Conditions) {
	firstDue := now.Add(m.timing.Interval())
	if m.agents == nil {
		firstDue = now.Add(m.timing.steps(headStartSteps))
	}
	agents := make(map[Agent]*record, len(watched))
	for _, agent := range watched {
		r := m.agents[agent]
		if r == nil {
			r = &record{due: firstDue}
		}
		if conditions.Rebooting.Has(agent.Node) {
			r.due = later(r.due, now)
		}
		agents[agent] = r
	}
	m.now, m.agents = now, agents
	m.callAge++
	m.interrupted = later(m.interrupted, conditions.AvailableSince)
	if conditions.AvailableSince.IsZero() {
		m.Interrupt()
	}
}

// Hear takes a replica's note of when the agent's next heartbeat is due.
func (m *Monitor) Hear(agent Agent, due time.Time) {
	if r := m.agents[agent]; r != nil && due.After(r.due) {
		r.due, r.vouched = due, false
	}
}

// Interrupt records that heartbeats may be going nowhere, so that silence proves nothing.
func (m *Monitor) Interrupt() { m.interrupted = m.now }

// Doubt records that a replica did not answer. That delays a verdict, but only once,
// because the cause may last.
func (m *Monitor) Doubt() { m.doubted = m.now }

// Overdue returns the agents to ask other replicas about.
func (m *Monitor) Overdue() []Agent {
	return m.where(func(r *record) bool { return m.now.After(m.dueOf(r)) })
}

// Undecided returns the overdue agents that may yet turn out to be lost.
func (m *Monitor) Undecided() []Agent {
	return m.where(func(r *record) bool {
		late := m.now.Sub(m.dueOf(r))
		return late > 0 && late < m.timing.steps(undecidedSteps) && !r.vouched
	})
}

// Suspects returns the agents to open a roll call for. There are none while one is open.
func (m *Monitor) Suspects() []Agent {
	if m.called != nil {
		return nil
	}
	suspects := m.where(m.isSuspect)
	return suspects[:min(len(suspects), maxRoll)]
}

// Open records that the Roll of these suspects has been stored.
func (m *Monitor) Open(suspects []Agent) { m.called, m.callAge = suspects, 0 }

// CallEnded reports whether the replicas have had their time to answer a roll call.
func (m *Monitor) CallEnded() bool { return m.called != nil && m.callAge >= callSteps }

// Cancel ends a roll call whose outcome is not known.
func (m *Monitor) Cancel() { m.called = nil }

// Close ends the roll call with what is left on its Roll, and returns the lost agents.
func (m *Monitor) Close(left Roll) (lost []Agent) {
	for _, agent := range m.called {
		switch r := m.agents[agent]; {
		case r == nil || !m.isSuspect(r):
		case !left.Has(agent):
			r.vouched, r.notBefore = true, m.now.Add(m.timing.steps(callSteps))
		case r.vouched:
			// The replica that vouched may have stopped just now. Another one needs a heartbeat first.
			r.vouched, r.notBefore = false, m.now.Add(m.timing.Interval())
		default:
			// The next step no longer watches it, unless the mark could not be stored.
			lost, r.notBefore = append(lost, agent), m.now.Add(m.timing.Step())
		}
	}
	m.called = nil
	return lost
}

func (m *Monitor) dueOf(r *record) time.Time { return later(r.due, m.interrupted) }

func (m *Monitor) isSuspect(r *record) bool {
	due, patience := m.dueOf(r), m.timing.steps(graceSteps)
	if m.doubted.After(due) {
		patience += m.timing.steps(doubtSteps)
	}
	return m.now.Sub(due) >= patience && !m.now.Before(r.notBefore)
}

// where returns the agents that pass the test, sorted.
func (m *Monitor) where(test func(*record) bool) []Agent {
	var agents []Agent
	for agent, r := range m.agents {
		if test(r) {
			agents = append(agents, agent)
		}
	}
	slices.SortFunc(agents, func(a, b Agent) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Component, b.Component))
	})
	return agents
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
