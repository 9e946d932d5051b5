package liveness

import "time"

const (
	// DefaultDelay is the default Timing.
	DefaultDelay = 75 * time.Second
	// MinDelay gives a step of a tenth of a second.
	MinDelay = 3 * time.Second
)

// All waits are counted in steps.
const (
	// intervalSteps is the time between two heartbeats.
	intervalSteps = 10
	// graceSteps is how long a heartbeat is overdue before its agent goes on a Roll.
	graceSteps = 14
	// callSteps is how long replicas have to answer a Roll.
	callSteps = 3
	// delaySteps includes the wait for a roll call that is already open.
	delaySteps = intervalSteps + graceSteps + 2*callSteps
	// doubtSteps is added to the grace if a replica does not answer. kube-apiserver
	// takes 45 seconds to give up a dead connection, and sends heartbeats into it meanwhile.
	doubtSteps = 12
	// headStartSteps is added to the grace of a new leader, which lacks the notes of the old one.
	headStartSteps = 4
	// undecidedSteps is how long rollouts wait for a verdict, in case none can be stored.
	undecidedSteps = 4 * delaySteps
)

// Timing is the longest time from an agent's last heartbeat to the verdict, while
// all replicas answer. Every other wait is a share of it.
type Timing time.Duration

// Step returns the time between two steps of a Monitor, and between two reads of the Roll.
func (t Timing) Step() time.Duration { return time.Duration(t) / delaySteps }

// Interval returns the time between two heartbeats.
func (t Timing) Interval() time.Duration { return t.steps(intervalSteps) }

// Vouches reports whether a replica that expects a heartbeat at due strikes the agent off a Roll.
func (t Timing) Vouches(due, now time.Time) bool { return now.Sub(due) < t.steps(graceSteps) }

func (t Timing) steps(n time.Duration) time.Duration { return n * t.Step() }
