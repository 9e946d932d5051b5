package component

import (
	"context"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// patientRetries is the least number of retries of the kube-apiserver check before a
// change. By default they outlast a 30-second restart of kube-apiserver.
const patientRetries = 10

// recheck updates the outcome of a config that the node already runs.
func (r *Runner) recheck(ctx context.Context, want state.Attempt, checkDue bool) {
	previous := r.state.Outcome
	newAttempt := want.AttemptID != "" && want.AttemptID != previous.AttemptID
	if !checkDue && !newAttempt && previous.Hash == want.Hash && previous.BootID == r.BootID {
		return
	}

	want.Snapshot = r.state.LastGood
	preexisting, failure := r.runChecks(ctx, want.Snapshot, r.checksWhileRunning())
	if ctx.Err() != nil {
		return
	}
	r.state.LastGood.PreexistingFailures = preexisting
	r.markChecked()

	// Retries take time, and meanwhile the rollout may have stopped waiting.
	view, _ := r.View()
	if view.Synced {
		r.dropStaleAttempt(desired(view, r.Name))
	}
	switch {
	case failure != nil && r.state.Fallback != nil:
		r.failInSoak(context.WithoutCancel(ctx), want, failure)
		if !view.Synced {
			// The soak may have ended while the agent was down. Forget the failure, so that
			// the config is tried once more, as after any restart.
			r.failed = nil
		}
	case failure != nil && newAttempt && previous.Hash == want.Hash && previous.Reason != "":
		r.change(ctx, want, false)
	default:
		r.recordOutcome(want, failure)
		r.discover(ctx)
	}
}

// checkBeforeChange returns the checks that already fail before want is applied,
// and whether the kube-apiserver check is among them.
func (r *Runner) checkBeforeChange(ctx context.Context, want state.Attempt) (preexisting []string, disconnected bool) {
	lastGood := r.state.LastGood
	// A check that an earlier attempt has broken is not a preexisting failure.
	inherit := want.Hash == lastGood.Hash || r.state.RestoreError != ""
	if inherit && r.state.PartiallyApplied != nil && !lastGood.Present() {
		return r.state.PartiallyApplied.PreexistingFailures, false
	}
	if inherit {
		return lastGood.PreexistingFailures, false
	}
	// A check that the new config brings or changes has not failed before, and must pass.
	current := r.checksAfterApply(lastGood)
	checks := slices.DeleteFunc(r.checksAfterApply(want.Snapshot), func(c check.Check) bool {
		return c.Definition != "" && !slices.ContainsFunc(current, func(other check.Check) bool { return other.Definition == c.Definition })
	})
	// Waiting is safe now, and a change that goes on without this check is not.
	checks = withAPIServerRetries(checks, patientRetries)
	for _, failed := range check.RunAll(ctx, withoutRetries(checks, lastGood.PreexistingFailures), r.request(lastGood, false)) {
		preexisting = append(preexisting, failed.Name)
		disconnected = disconnected || failed.APIServer
	}
	return preexisting, disconnected
}

// runChecks runs checks on a config. It returns the preexisting failures that
// remain, and a failure if any other check fails.
func (r *Runner) runChecks(ctx context.Context, running state.Snapshot, checks []check.Check) (preexisting []string, failure *handler.Failure) {
	for i, c := range checks {
		// A disconnected node must be restored without waiting for slower checks.
		checks[i].Urgent = c.APIServer && !slices.Contains(running.PreexistingFailures, c.Name)
	}
	var names []string
	for _, failed := range check.RunAll(ctx, checks, r.request(running, false)) {
		if slices.Contains(running.PreexistingFailures, failed.Name) {
			preexisting = append(preexisting, failed.Name)
			continue
		}
		names = append(names, failed.Name)
		if failure == nil {
			failure = &handler.Failure{Reason: handler.ReasonHealthCheckFailed, Cause: failed.Err}
		}
		failure.Disconnected = failure.Disconnected || failed.APIServer
	}
	if failure != nil {
		failure.Summary = checkNames(names) + " failed"
		if failure.Disconnected {
			// The other checks may have been stopped, which does not show that they pass.
			preexisting = running.PreexistingFailures
		}
	}
	return preexisting, failure
}

// checksAfterApply leaves out the component's own checks after a removal, since
// they test something that should no longer exist.
func (r *Runner) checksAfterApply(target state.Snapshot) []check.Check {
	checks := slices.DeleteFunc(slices.Clone(r.Checks), func(c check.Check) bool { return !c.APIServer && !target.Present() })
	if r.ConfigChecks != nil && target.Present() {
		checks = append(checks, r.ConfigChecks(r.request(target, false))...)
	}
	return checks
}

// checksWhileRunning includes the kube-apiserver check only while a change can still
// be undone, or while that check is a preexisting failure. At other times its
// failure could be reported only after it had ended, and idle agents would keep
// opening connections.
func (r *Runner) checksWhileRunning() []check.Check {
	lastGood := r.state.LastGood
	checks := slices.DeleteFunc(r.checksAfterApply(lastGood), func(c check.Check) bool {
		return c.APIServer && r.state.Fallback == nil && !slices.Contains(lastGood.PreexistingFailures, c.Name)
	})
	if lastGood.Disruption != "" {
		checks = withAPIServerRetries(checks, cutOffRetries)
	}
	return withoutRetries(checks, lastGood.PreexistingFailures)
}

// withAPIServerRetries gives the kube-apiserver check at least this many retries.
func withAPIServerRetries(checks []check.Check, retries int) []check.Check {
	for i, c := range checks {
		if c.APIServer {
			checks[i].Retries = max(c.Retries, retries)
		}
	}
	return checks
}

// withoutRetries avoids waiting for checks that are expected to fail.
func withoutRetries(checks []check.Check, names []string) []check.Check {
	for i := range checks {
		if slices.Contains(names, checks[i].Name) {
			checks[i].Retries = 0
		}
	}
	return checks
}

func checkNames(names []string) string {
	if len(names) == 1 {
		return "check " + names[0]
	}
	return "checks " + strings.Join(names, ", ")
}
