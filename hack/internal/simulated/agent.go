package simulated

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
)

// Agent is one node's agent. Every config that passes Options.Check applies. Unlike
// nodeconfig-agent it never repeats an acknowledged report, because that would hide
// a lost report.
type Agent struct {
	// Name is the name of its Node.
	Name string

	bootID, authorization string
	client                rest.Interface
	options               Options
	carrier               cluster.Carrier
	// changed wakes the reporter.
	changed chan struct{}
	stop    func()

	// mu guards the fields below.
	mu     sync.Mutex
	state  State
	others []other
	// updated, if anyone waits, is closed at the next change of state.
	updated chan struct{}
}

// State is an agent's progress.
type State struct {
	// Watching says whether a watch is open and past its initial events, since ConnectedAt.
	Watching    bool
	ConnectedAt time.Time
	// UID, Serial, Hash and AttemptID are from the latest NodeConfig.
	UID             types.UID
	Serial          int
	Hash, AttemptID string
	Permit          v1alpha1.Permit
	// CheckError is what Options.Check said about Hash.
	CheckError error
	// ReceivedAt is when Hash arrived.
	ReceivedAt time.Time
	// Report is the last one that the server acknowledged, at ReportedAt.
	Report     v1alpha1.ComponentStatus
	ReportedAt time.Time
	// OthersReported says whether the other components have nothing left to report.
	OthersReported bool
	// LastError is why a request last had to be repeated.
	LastError error
}

// Reported says whether the agent has nothing left to report. The end of an attempt
// alone needs no report.
func (s State) Reported() bool {
	return s.Report.Name != "" && (s.Hash == "" || s.answeredBy(s.Report)) && !s.owesEcho(s.Report)
}

func (s State) owesEcho(report v1alpha1.ComponentStatus) bool {
	return s.Permit.ID != "" && s.Permit.ID != report.ObservedPermitID
}

// waitsForPermit says whether the server knows what the agent needs, and has not answered.
func (s State) waitsForPermit() bool {
	return s.Report.Needs != nil && s.Report.Needs.Hash == s.Hash && !s.owesEcho(s.Report)
}

func (s State) answeredBy(report v1alpha1.ComponentStatus) bool {
	return report.ObservedHash == s.Hash && (s.AttemptID == "" || report.ObservedAttemptID == s.AttemptID)
}

// State may be called at any time.
func (a *Agent) State() State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

func (a *Agent) update(change func(*State)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.state)
	if a.updated != nil {
		close(a.updated)
		a.updated = nil
	}
}

// Await returns the first state in which the agent is found to be done.
func (a *Agent) Await(ctx context.Context, what string, done func(State) bool) (State, error) {
	for {
		a.mu.Lock()
		if a.updated == nil {
			a.updated = make(chan struct{})
		}
		state, updated := a.state, a.updated
		a.mu.Unlock()
		if done(state) {
			return state, nil
		}
		select {
		case <-ctx.Done():
			return state, fmt.Errorf("waiting for %s to %s (%+v): %w", a.Name, what, state, context.Cause(ctx))
		case <-updated:
		}
	}
}

// Start runs the agent until the fleet removes or stops it. It writes nothing
// before mayReport is closed, so that connecting can be timed alone; nil means at once.
func (a *Agent) Start(ctx context.Context, mayReport <-chan struct{}) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	a.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { a.watch(ctx) })
	if !a.options.NoHeartbeats {
		running.Go(func() { a.sendHeartbeats(ctx) })
	}
	running.Go(func() {
		if mayReport != nil {
			select {
			case <-mayReport:
			case <-ctx.Done():
			}
		}
		a.report(ctx)
	})
}

func (a *Agent) sendHeartbeats(ctx context.Context) {
	if _, err := a.Await(ctx, "register", func(s State) bool { return s.Report.Name != "" }); err != nil {
		return
	}
	var pace cluster.HeartbeatPace
	components := append([]string{a.options.Component}, a.options.Others...)
	for ctx.Err() == nil {
		interval, err := a.carrier.Beat(ctx, a.client.Post().SetHeader("Authorization", a.authorization), a.Name, components...)
		delay := pace.Next(interval, err, time.Now())
		for due := time.Now().Add(delay); delay > 0 && ctx.Err() == nil; delay = a.carrier.Postpone(due, time.Now()) {
			Pause(ctx, delay)
		}
	}
}

// report registers the agent with its first write, and then answers each new hash or attempt.
func (a *Agent) report(ctx context.Context) {
	held := a.options.registration(a.options.Component)
	backoff := a.newBackoff()
	for ctx.Err() == nil {
		state := a.State()
		if state.UID != "" && !state.OthersReported {
			if err := a.reportOther(ctx); err != nil {
				a.update(func(s *State) { s.LastError = err })
				Pause(ctx, backoff.Step())
			}
			continue
		}
		if state.UID == "" || state.Reported() && held.Needs == nil || state.waitsForPermit() {
			select {
			case <-a.changed:
			case <-ctx.Done():
			}
			continue
		}
		held = a.next(ctx, state, held)
		if err := a.write(ctx, state.UID, held); err != nil {
			a.update(func(s *State) { s.LastError = err })
			Pause(ctx, backoff.Step())
			continue
		}
		backoff = a.newBackoff()
		if a.options.Acknowledged != nil {
			a.options.Acknowledged(a.Name, held)
		}
		a.update(func(s *State) { s.Report, s.ReportedAt = held, time.Now() })
	}
}

// next does what the state asks for, and returns the report that follows held.
func (a *Agent) next(ctx context.Context, state State, held v1alpha1.ComponentStatus) v1alpha1.ComponentStatus {
	permitted := state.owesEcho(held) && state.Permit.Hash == state.Hash
	held.Needs, held.ObservedPermitID = nil, cmp.Or(state.Permit.ID, held.ObservedPermitID)
	if state.Hash == "" || state.answeredBy(held) {
		return held
	}
	if held.AppliedHash != "" && held.AppliedHash != state.Hash && a.options.Reboots != nil && a.options.Reboots(a.Name) {
		if !permitted {
			held.Needs = &v1alpha1.Need{Hash: state.Hash, Disruption: v1alpha1.DisruptionReboot}
			return held
		}
		a.options.Reboot(ctx, a.Name)
	}
	if a.options.Apply != nil {
		a.options.Apply(ctx, a.Name)
	}
	held.ObservedHash, held.ObservedAttemptID, held.BootID = state.Hash, state.AttemptID, a.bootID
	if state.CheckError != nil {
		held.Result, held.Reason, held.Message = v1alpha1.ResultFailed, "HealthCheckFailed", state.CheckError.Error()
	} else {
		held.Result, held.Reason, held.Message, held.AppliedHash = v1alpha1.ResultApplied, "", "", state.Hash
	}
	return held
}

func (a *Agent) write(ctx context.Context, uid types.UID, report v1alpha1.ComponentStatus) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	patch, err := json.Marshal(v1alpha1.NodeConfig{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "NodeConfig"},
		ObjectMeta: metav1.ObjectMeta{Name: a.Name, UID: uid},
		Status:     v1alpha1.NodeConfigStatus{Components: []v1alpha1.ComponentStatus{report}},
	})
	if err != nil {
		return err
	}
	write := a.client.Patch(types.ApplyPatchType).Resource("nodeconfigs").Name(a.Name).SubResource("status").
		Param("fieldManager", "nodeconfig-agent/"+report.Name).Param("force", "true").
		SetHeader("Authorization", a.authorization).Body(patch)
	return a.carrier.Report(ctx, write).Error()
}

// newBackoff returns nodeconfig-agent's retry delays, which are part of the time to reconnect.
func (a *Agent) newBackoff() wait.Backoff {
	backoff := cluster.NewBackoff()
	backoff.Cap = a.options.MaxBackoff
	return backoff
}

// Pause waits for the delay, or until ctx ends.
func Pause(ctx context.Context, delay time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
}
