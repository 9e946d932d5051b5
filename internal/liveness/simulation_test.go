package liveness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	timing = Timing(DefaultDelay)
	tick   = 500 * time.Millisecond
	seeds  = 150
	// longestRetry is the longest that an agent waits after a failed heartbeat.
	longestRetry = 10 * time.Second
	// longestRestart is how long an agent may be down without being marked.
	longestRestart = 40 * time.Second
)

type replica struct {
	notes map[Agent]time.Time
	// older takes no heartbeats, and hidden gets no questions.
	older, hidden bool
	// frozenUntil is when kube-apiserver gives up its connection. The replica then starts again.
	frozenUntil time.Time
	// phase is the tick of each step in which it reads the Roll.
	phase int
}

type agent struct {
	Agent
	next, lastHeard, rebootsUntil time.Time
	replica                       int
	dead, lost                    bool
}

// world is replicas and agents around a Monitor, which runs on replica 0.
type world struct {
	random                       *rand.Rand
	now, availableSince, upAgain time.Time
	ticks, writes                int
	monitor                      *Monitor
	replicas                     []*replica
	agents                       []*agent
	roll                         Roll
	// pinned keeps each agent on its replica.
	pinned bool
	// without names a safeguard to leave out.
	without string
	// wronged is the first agent that was marked although it was healthy.
	wronged string
}

func newWorld(seed int) *world {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	w := &world{random: rand.New(rand.NewPCG(uint64(seed), 0)), now: start, availableSince: start, monitor: NewMonitor(timing)}
	for range 2 + w.random.IntN(2) {
		w.replicas = append(w.replicas, &replica{notes: map[Agent]time.Time{}, phase: w.random.IntN(int(timing.Step() / tick))})
	}
	for i := range 6 {
		w.agents = append(w.agents, &agent{
			Agent: Agent{fmt.Sprint("n", i/2), fmt.Sprint("c", i%2)}, next: w.within(timing.Interval()), replica: i % len(w.replicas),
		})
	}
	return w
}

func (w *world) within(d time.Duration) time.Time {
	return w.now.Add(time.Duration(w.random.Int64N(int64(d))))
}

func (w *world) isDown() bool { return w.now.Before(w.upAgain) }

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.ticks++ {
		w.now = w.now.Add(tick)
		phase := w.ticks % int(timing.Step()/tick)
		for _, a := range w.agents {
			if !a.dead && !a.next.After(w.now) {
				w.beat(a)
			}
		}
		for _, r := range w.replicas {
			if phase == r.phase && !w.now.Before(r.frozenUntil) && w.without != "roll call" {
				w.answerRoll(r)
			}
		}
		if phase == 0 {
			w.step()
		}
	}
}

func (w *world) beat(a *agent) {
	if !w.pinned && !w.now.Before(w.replicas[a.replica].frozenUntil) && w.random.IntN(3) == 0 {
		a.replica = w.random.IntN(len(w.replicas))
	}
	switch r := w.replicas[a.replica]; {
	case w.isDown() || r.older || w.now.Before(r.frozenUntil):
		a.next = w.within(longestRetry)
	default:
		a.next, a.lastHeard, a.lost = w.now.Add(timing.Interval()), w.now, false
		r.notes[a.Agent] = a.next
	}
}

func (w *world) answerRoll(r *replica) {
	for agent, due := range r.notes {
		if w.roll.Len() > 0 && timing.Vouches(due, w.now) && w.roll.Has(agent) {
			w.roll = w.roll.Without(agent)
			w.writes++
		}
	}
}

func (w *world) step() {
	m, conditions := w.monitor, Conditions{Rebooting: sets.New[string]()}
	if !w.isDown() {
		conditions.AvailableSince = later(w.availableSince, w.upAgain)
	}
	if w.without == "outage" {
		conditions.AvailableSince = w.availableSince
	}
	var watched []Agent
	for _, a := range w.agents {
		if !a.lost {
			watched = append(watched, a.Agent)
		}
		if w.now.Before(a.rebootsUntil) && w.without != "reboot" {
			conditions.Rebooting.Insert(a.Node)
		}
	}
	m.Begin(w.now, watched, conditions)
	for agent, due := range w.replicas[0].notes {
		m.Hear(agent, due)
	}
	w.ask()
	if m.CallEnded() {
		for _, lost := range m.Close(w.roll) {
			a := w.agents[slices.IndexFunc(w.agents, func(a *agent) bool { return a.Agent == lost })]
			if a.lost = true; !a.dead && w.wronged == "" {
				w.wronged = fmt.Sprint(lost, " at ", w.now)
			}
		}
		w.roll = Roll{}
	}
	if suspects := m.Suspects(); len(suspects) > 0 {
		w.roll = NewRoll(suspects...)
		w.writes++
		m.Open(suspects)
	}
}

func (w *world) ask() {
	for range 4 {
		overdue := w.monitor.Overdue()
		switch r := w.replicas[w.random.IntN(len(w.replicas))]; {
		case r.hidden || w.isDown() || len(overdue) == 0:
		case r.older:
			if w.without != "older replica" {
				w.monitor.Interrupt()
			}
			return
		case w.now.Before(r.frozenUntil):
			if w.without != "doubt" {
				w.monitor.Doubt()
			}
			return
		default:
			for _, agent := range overdue {
				w.monitor.Hear(agent, r.notes[agent])
			}
		}
	}
}

// disturb does something that must not get a healthy agent marked, and waits for its end.
func (w *world) disturb() {
	a, follower := w.agents[w.random.IntN(len(w.agents))], w.replicas[1+w.random.IntN(len(w.replicas)-1)]
	end := w.within(3 * time.Minute)
	switch w.random.IntN(7) {
	case 0: // An agent restarts, and sends a heartbeat when it is up.
		end = w.within(longestRestart)
		a.next = end
	case 1: // A node reboots with a permit.
		for _, other := range w.agents {
			if other.Node == a.Node {
				other.next, other.rebootsUntil = end, end
			}
		}
	case 2: // A follower restarts.
		clear(follower.notes)
		end = w.now
	case 3: // The leader restarts.
		clear(w.replicas[0].notes)
		w.monitor, end = NewMonitor(timing), w.now
	case 4:
		w.upAgain = end
	case 5:
		clear(follower.notes)
		follower.older = true
		defer func() { follower.older = false }()
	case 6:
		clear(follower.notes)
		end = w.now.Add(45 * time.Second)
		follower.frozenUntil = end
	}
	w.run(end.Sub(w.now))
}

// disturbRepeatedly gives every agent time for one heartbeat between two disturbances.
func (w *world) disturbRepeatedly() {
	for range 6 {
		w.run(w.within(time.Minute).Sub(w.now) + timing.Interval())
		w.disturb()
	}
	w.run(timing.Interval())
}

// kill kills some agents at different times, and requires each to be marked within limit of its last heartbeat.
func (w *world) kill(t *testing.T, seed int, limit time.Duration, with func()) {
	t.Helper()
	victims := w.agents[:1+w.random.IntN(3)]
	for _, a := range victims {
		w.run(w.within(5 * time.Second).Sub(w.now))
		a.dead = true
	}
	with()
	for slices.ContainsFunc(victims, func(a *agent) bool { return !a.lost }) {
		for _, a := range victims {
			require.True(t, a.lost || w.now.Sub(a.lastHeard) <= limit, "seed %d: %v is not marked", seed, a.Agent)
		}
		w.run(tick)
	}
	w.run(2 * time.Minute)
	require.Empty(t, w.wronged, "seed %d", seed)
}

func TestIdleFleetWritesNothing(t *testing.T) {
	for seed := range seeds {
		w := newWorld(seed)
		w.run(10 * time.Minute)
		require.Zero(t, w.writes, "seed %d", seed)
	}
}

func TestOneLossTakesOneRollCall(t *testing.T) {
	w := newWorld(0)
	w.agents[0].dead = true
	w.run(10 * time.Minute)
	require.True(t, w.agents[0].lost)
	require.Equal(t, 1, w.writes)
}

func TestOnlyDeadAgentsAreMarkedAndWithinTheDelay(t *testing.T) {
	for seed := range seeds {
		w := newWorld(seed)
		w.disturbRepeatedly()
		w.run(timing.Interval())
		w.kill(t, seed, DefaultDelay, func() {})
	}
}

func TestAgentThatDiesWithAReplicaIsMarkedWithinTwoMinutes(t *testing.T) {
	for seed := range seeds {
		w := newWorld(seed)
		w.run(time.Minute)
		w.kill(t, seed, 2*time.Minute, func() {
			r := w.replicas[seed%2]
			clear(r.notes)
			if r == w.replicas[0] {
				w.monitor, w.upAgain = NewMonitor(timing), w.now.Add(17*time.Second) // until the Lease expires
			} else {
				r.frozenUntil = w.now.Add(45 * time.Second)
			}
		})
	}
}

func hideFollowers(w *world) {
	w.pinned = true
	for _, r := range w.replicas[1:] {
		r.hidden = true
	}
	w.run(2 * time.Minute)
	for range 4 {
		w.run(w.within(time.Minute).Sub(w.now) + time.Minute)
		clear(w.replicas[1].notes) // it restarts
	}
	w.run(time.Minute)
}

func TestRollCallProtectsTheAgentsOfAReplicaThatGetsNoQuestions(t *testing.T) {
	for seed := range seeds {
		w := newWorld(seed)
		hideFollowers(w)
		w.kill(t, seed, 135*time.Second, func() {})
	}
}

func TestSimulationNeedsEachSafeguard(t *testing.T) {
	for safeguard, scenario := range map[string]func(*world){
		"outage": (*world).disturbRepeatedly, "reboot": (*world).disturbRepeatedly, "older replica": (*world).disturbRepeatedly,
		"doubt": (*world).disturbRepeatedly, "roll call": hideFollowers,
	} {
		wronged := false
		for seed := 0; seed < seeds && !wronged; seed++ {
			w := newWorld(seed)
			w.without = safeguard
			scenario(w)
			wronged = w.wronged != ""
		}
		require.True(t, wronged, safeguard)
	}
}
