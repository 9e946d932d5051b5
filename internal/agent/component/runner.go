package component

import (
	"context"
	"log/slog"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// unhealthyInterval caps the refresh interval during a failure, so that a recovery
// is reported soon.
const unhealthyInterval = 5 * time.Second

// Options are the parts of a Runner. All are required, unless they say otherwise.
type Options struct {
	Name     string
	NodeName string
	BootID   string

	Handler handler.Handler
	// Kind names the kind of handler.
	Kind string
	// Fingerprint changes when the handler would apply the same config differently.
	Fingerprint string
	Checks      []check.Check
	// ConfigChecks, if set, returns the checks that a config brings.
	ConfigChecks func(handler.Request) []check.Check

	// Compares is set if the handler is a handler.Differ that can find differences.
	// ReportDrift and RepairDrift need that.
	Compares, ReportDrift, RepairDrift bool
	// Disruption is what every change of the node by this component takes, if anything.
	Disruption v1alpha1.Disruption
	// Files, if set, tells of changes to the paths of a handler.Watcher.
	Files FileWatcher
	// Turn and Rebooter are shared by all components of the agent.
	Turn     *Turn
	Rebooter *Rebooter

	ApplyOnBoot     bool
	SoakInterval    time.Duration
	RefreshInterval time.Duration

	Store Store
	// View returns the latest view, and a channel that is closed when there is a newer one.
	View func() (cluster.View, <-chan struct{})
	// Secret fetches the value of a secret.
	Secret func(ctx context.Context, id string) ([]byte, error)
	// Report takes a report to deliver. It must not block.
	Report func(v1alpha1.ComponentStatus)
	Log    *slog.Logger
}

// Store is a component's state directory.
type Store interface {
	Read(name string, value any) error
	Write(name string, value any) error
	Remove(name string) error
}

// Runner manages one component. Call Recover and then Run, one after the other.
type Runner struct {
	Options

	// state is the current state, and saved is the version of it that is on disk.
	state, saved state.Component
	// stateErr is why the state cannot be read. While it is set, nothing is changed.
	stateErr error

	// failed is the desired config, if it has failed. It is kept only in memory,
	// so a restart tries again.
	failed *failedAttempt
	// postponed is about the desired config too, and lasts while that is applied again.
	postponed postponements
	// retryAt is when to try failed again, or else when to repeat a failed restore.
	retryAt time.Time
	backoff wait.Backoff
	// checkedAt is when the checks last ended, and jitter stretches the next wait.
	checkedAt time.Time
	jitter    float64

	drift driftState
	// fetched has the secrets of the desired config, which the state may not have yet.
	fetched state.Snapshot
	// refusals counts how often in a row the server has refused one of them.
	refusals int
	// booting is set while Recover runs.
	booting   bool
	startedAt time.Time
	// waiting is set while the desired config needs a permit.
	waiting *waiting
}

type attemptKey struct{ hash, attemptID string }

// stale reports whether the server now wants something else. The end of a rollout's
// wait, which clears the attemptID, is no new attempt.
func (k attemptKey) stale(want *state.Attempt) bool {
	return want == nil || want.Hash != k.hash || (want.AttemptID != "" && want.AttemptID != k.attemptID)
}

type failedAttempt struct {
	attemptKey
	// retry is set when trying again does not put a good config at risk.
	retry bool
	// postponed is set if an outage of kube-apiserver was the cause, and reachable if
	// the latest probe since then has passed.
	postponed, reachable bool
}

// New returns a runner that has not yet read its state.
func New(options Options) *Runner {
	return &Runner{Options: options, backoff: newBackoff(), startedAt: time.Now()}
}

func newBackoff() wait.Backoff {
	return wait.Backoff{Duration: 2 * time.Second, Factor: 2, Jitter: 0.2, Steps: 100, Cap: 5 * time.Minute}
}

// Recover reads the state, and restores the last good config if the agent died
// during a change or the node has rebooted. It does not need kube-apiserver.
func (r *Runner) Recover(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	r.markChecked()
	var found state.Component
	if err := r.Store.Read(state.ComponentFile, &found); err != nil {
		if r.stateErr == nil {
			r.Log.Error("The state is damaged; leaving the component unchanged", "err", err)
		}
		r.stateErr = err
		return
	}
	r.state, r.saved, r.stateErr = found, found, nil
	r.booting = true
	defer func() { r.booting = false }()

	goesOn := r.recoverReboot(ctx)
	switch pending := r.state.Pending; {
	case goesOn:
	case pending != nil:
		// The config may have killed the agent or the node, so unlike other restarts,
		// this one does not try the config again.
		failure := &handler.Failure{Reason: handler.ReasonInterrupted, Summary: "the agent or the node stopped in the middle of the change"}
		r.inTurn(func() { r.fail(ctx, *pending, failure) })
	case r.state.RestoreNeeds != nil && r.state.BootID != r.BootID:
		// After a reboot the node needs a config, and one that has failed will not do.
		if r.state.RestoreNeeds.Disruption != v1alpha1.DisruptionReboot {
			r.state.RestoreNeeds = nil
		}
		r.inTurn(func() { r.restore(ctx) })
	case r.needsRestore() && r.state.RestoreNeeds == nil:
		r.inTurn(func() { r.restore(ctx) })
	}
	r.settlePermit(cluster.View{})
	r.publish()
}

// Run follows the view until ctx ends. A change that has begun is finished first.
func (r *Runner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		view, changed := r.View()
		r.step(ctx, view)

		if r.inMidChange() {
			continue
		}
		wake := r.checkAt(view)
		if r.wantsRetry() && r.retryAt.Before(wake) {
			wake = r.retryAt
		}
		if r.compares() && r.drift.dueAt.Before(wake) {
			wake = r.drift.dueAt
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-r.filesTouched():
			r.drift.touched(time.Now())
		case <-time.After(time.Until(wake)):
		}
	}
}

func (r *Runner) step(ctx context.Context, view cluster.View) {
	checkDue := !time.Now().Before(r.checkAt(view))
	if r.stateErr != nil && checkDue {
		r.Recover(ctx)
	}
	want := desired(view, r.Name)
	if r.stateErr != nil {
		if view.Synced {
			r.Report(r.stateDamagedReport(want, view.Entry(r.Name)))
		}
		return
	}
	defer r.publish()
	defer r.settlePermit(view)

	if r.inMidChange() {
		r.continueChange(ctx)
		// The view is out of date by now.
		r.checkedAt = time.Time{}
		return
	}
	if r.state.RestoreNeeds != nil {
		r.awaitRestore(ctx, checkDue)
		return
	}
	if view.Synced {
		r.dropStaleAttempt(want)
	}
	// A restore under a permit comes first. If it keeps failing, a third config may be the fix.
	if r.state.Permit.Open && want != nil && want.Hash != r.state.LastGood.Hash && want.Hash != r.state.Outcome.Hash {
		r.abandonRestore()
	}
	if r.waitsForPermit(want) || r.state.Permit.Open {
		want = nil
	}
	retryDue := r.wantsRetry() && !time.Now().Before(r.retryAt)
	changes := want != nil && r.failed == nil && !r.runs(want.Hash)
	mayRepair := r.drift.needsPermit && r.permitFor(r.repairNeed()) != nil
	if !changes && (mayRepair || !time.Now().Before(r.drift.dueAt)) {
		// This comes before the checks, which a repair may make pass.
		r.refreshDrift(ctx)
	}
	switch {
	case changes:
		r.change(ctx, *want, false)
	case want != nil && r.failed == nil:
		r.recheck(ctx, *want, checkDue)
	case want != nil && r.failed.postponed && retryDue:
		r.resume(ctx, *want)
	case want != nil && r.failed.retry && retryDue:
		r.change(ctx, *want, true)
	case retryDue && r.needsRestore():
		r.inTurn(func() { r.restore(context.WithoutCancel(ctx)) })
		r.reachable(ctx)
		r.checkedAt = time.Time{}
	case retryDue:
		// Since the agent started, the server has not confirmed that the config is still wanted.
		r.retryAt = time.Now().Add(unhealthyInterval)
	case r.failed == nil && r.runs(r.state.Outcome.Hash):
		// Keep the outcome up to date while the server is silent. That includes a soak,
		// whose config may be the reason why the server is unreachable.
		r.recheck(ctx, state.Attempt{Snapshot: r.state.LastGood}, checkDue)
	case checkDue:
		r.discover(ctx)
		r.markChecked()
	}
}

// desired returns nil if the component must be left unchanged. That includes states
// that a later server may add.
func desired(view cluster.View, name string) *state.Attempt {
	component := view.Component(name)
	if component == nil || component.Hash == "" {
		return nil
	}
	want := &state.Attempt{Snapshot: state.Snapshot{Hash: component.Hash}, AttemptID: component.AttemptID}
	switch {
	case component.State == v1alpha1.ComponentAbsent:
		return want
	case component.State == v1alpha1.ComponentPresent && component.Config != nil && len(component.Config.Raw) > 0:
		want.Config, want.SecretIDs = component.Config.Raw, component.Secrets
		return want
	}
	return nil
}

// dropStaleAttempt forgets a failure that is not about the desired attempt, and
// drops the fallback once no rollout waits on the config.
func (r *Runner) dropStaleAttempt(want *state.Attempt) {
	if r.failed != nil && r.failed.stale(want) {
		r.failed, r.backoff = nil, newBackoff()
	}
	if r.postponed.stale(want) {
		r.postponed = postponements{}
	}
	if want == nil || want.AttemptID == "" || want.Hash != r.state.LastGood.Hash {
		r.state.Fallback = nil
	}
}

// runs reports whether the node is known to run the config with this hash.
func (r *Runner) runs(hash string) bool {
	s := r.state
	if hash == "" || hash != s.LastGood.Hash || s.PartiallyApplied != nil {
		return false
	}
	return !s.LastGood.Present() || (s.BootID == r.BootID && s.Handler == r.Fingerprint)
}

// needsRestore reports whether the node must get its last good config back without
// waiting for the server.
func (r *Runner) needsRestore() bool {
	s := r.state
	return (s.PartiallyApplied != nil && !s.PartiallyAppliedKept) || (s.LastGood.Present() && s.BootID != r.BootID && r.ApplyOnBoot && !r.restoreAbandoned())
}

func (r *Runner) wantsRetry() bool {
	return r.stateErr == nil && r.state.RestoreNeeds == nil && (r.needsRestore() || (r.failed != nil && r.failed.retry))
}

func (r *Runner) markChecked() {
	r.checkedAt = time.Now()
	r.jitter = float64(wait.Jitter(time.Second, 0.1)) / float64(time.Second)
}

// checkAt returns when the checks and details are next due.
func (r *Runner) checkAt(view cluster.View) time.Time {
	interval := r.RefreshInterval
	if r.stateErr != nil || r.state.RestoreNeeds != nil || (r.failed == nil && r.state.Outcome.Reason != "") {
		interval = min(interval, unhealthyInterval)
	}
	if want := desired(view, r.Name); r.state.Fallback != nil || (r.failed == nil && want != nil && want.AttemptID != "") {
		interval = min(interval, r.SoakInterval)
	}
	return r.checkedAt.Add(time.Duration(float64(interval) * r.jitter))
}

// save writes the state if the disk does not have it yet.
func (r *Runner) save() error {
	if reflect.DeepEqual(r.state, r.saved) {
		return nil
	}
	if err := r.Store.Write(state.ComponentFile, r.state); err != nil {
		return err
	}
	r.saved = r.state
	return nil
}

// trySave only logs an error, and the next step saves the state again. A rollback
// or a report must not depend on the disk.
func (r *Runner) trySave() {
	if err := r.save(); err != nil {
		r.Log.Error("Cannot save the state; keeping it in memory", "err", err)
	}
}

func (r *Runner) publish() {
	r.trySave()
	p := r.state.Permit
	r.Rebooter.note(r.Name, permitProgress{id: p.ID, needs: r.state.Needs != nil, open: p.Open, wantsReboot: p.RebootFrom != ""})
	// A change that reboots is reported once, at its end.
	if !r.inMidChange() {
		r.Report(report(r.Name, r.state))
	}
}

func (r *Runner) request(snapshot state.Snapshot, repair bool) handler.Request {
	request := handler.Request{
		NodeName: r.NodeName, Component: r.Name, Hash: snapshot.Hash, Config: snapshot.Config, Secrets: snapshot.Secrets,
		Repair: repair, Booting: r.booting, Disruptive: r.Disruption != "", Permitted: r.state.Permit.Open, Mask: r.mask,
	}
	if !snapshot.Present() {
		request.Config = []byte("{}")
	}
	return request
}
