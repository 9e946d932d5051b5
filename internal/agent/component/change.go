package component

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// change applies want, and restores the last good config if that fails. retry is
// true if a timer caused the change, and false if the server did.
func (r *Runner) change(ctx context.Context, want state.Attempt, retry bool) {
	before := r.state
	if !want.Present() && !before.LastGood.Present() && before.PartiallyApplied == nil {
		// Nothing was applied, so there is nothing to remove or to check.
		r.succeed(want)
		return
	}

	r.waiting = nil
	if r.refuseRemembered(want) || !r.fetchSecrets(ctx, &want) {
		return
	}
	effect, failure := r.preview(ctx, want)
	if ctx.Err() != nil {
		return
	}
	if failure != nil {
		r.fail(ctx, want, failure)
		return
	}
	need := v1alpha1.Need{Hash: want.Hash, Disruption: effect.disruption}
	if effect.disruption != "" && r.permitFor(need) == nil {
		r.waiting = &waiting{need: need, previewAt: time.Now().Add(r.RefreshInterval)}
		return
	}

	var disconnected bool
	want.PreexistingFailures, disconnected = r.takeTurnAndCheck(ctx, want)
	defer r.Turn.end()
	view, _ := r.View()
	latest := desired(view, r.Name)
	if ctx.Err() != nil || latest == nil || latest.Hash != want.Hash {
		return
	}
	if retry && disconnected {
		// The retry can wait. While kube-apiserver is unreachable, the checks cannot
		// detect a config that disconnects the node.
		r.retryAt = time.Now().Add(r.backoff.Step())
		return
	}
	want.AttemptID = latest.AttemptID

	if effect.disruption != "" {
		permit := r.permitFor(need)
		if permit == nil {
			return
		}
		r.takePermit(permit, need)
	}
	want.Disruption = need.Disruption
	if effect.moot {
		// Applying it disrupts nothing, but a restore always runs the handler.
		want.Disruption = v1alpha1.DisruptionDrain
	}
	if want.Hash == before.LastGood.Hash {
		want.Disruption = before.LastGood.Disruption
	}
	r.applyAndCheck(context.WithoutCancel(ctx), want, effect)
}

// applyAndCheck stops before the checks if the change needs a reboot.
func (r *Runner) applyAndCheck(ctx context.Context, want state.Attempt, effect effect) {
	reapply := want.Hash == r.state.LastGood.Hash
	r.state.Pending, r.state.Kind = &want, r.Kind
	if err := r.save(); err != nil {
		r.fail(ctx, want, notSaved(err, true))
		return
	}
	r.Log.Info("Applying", "hash", want.Hash, "present", want.Present(), "attemptID", want.AttemptID)
	// Only a handler that previews can be trusted to do nothing when nothing differs.
	if _, previews := r.Handler.(handler.Previewer); previews || !effect.moot {
		if failure := r.apply(ctx, want.Snapshot, (reapply || !r.intact()) && !effect.moot, handler.CauseChange); failure != nil {
			r.fail(ctx, want, failure)
			return
		}
	}
	if effect.disruption == v1alpha1.DisruptionReboot {
		r.state.Permit.RebootFrom = r.BootID
		return
	}
	var failure *handler.Failure
	want.PreexistingFailures, failure = r.runChecks(ctx, want.Snapshot, r.checksAfterApply(want.Snapshot))
	if failure != nil && (!reapply || r.state.Fallback != nil) {
		r.fail(ctx, want, failure)
		return
	}
	r.commit(ctx, want, failure)
}

// commit makes want the last good config. It takes a failure if the node has no other config to restore.
func (r *Runner) commit(ctx context.Context, want state.Attempt, failure *handler.Failure) {
	before := r.state
	r.succeed(want)
	if failure != nil {
		r.recordOutcome(want, failure)
	}
	if want.Hash != before.LastGood.Hash && want.AttemptID != "" {
		r.state.Fallback = &before.LastGood
	}
	if err := r.save(); err != nil {
		// The disk says that the change is in progress, so a restart would undo it.
		r.state = before
		r.fail(ctx, want, notSaved(err, false))
		return
	}
	if failure == nil && want.Hash != before.LastGood.Hash {
		r.removePrivateLog()
	}
	r.discover(ctx)
	r.restartDrift(ctx)
}

// intact reports whether the node is as the handler left it after its last success:
// nothing is partially applied, and the node has not rebooted.
func (r *Runner) intact() bool {
	return r.state.PartiallyApplied == nil && (!r.state.LastGood.Present() || r.state.BootID == r.BootID)
}

func (r *Runner) succeed(want state.Attempt) {
	if want.Hash != r.state.LastGood.Hash {
		r.state.Fallback = nil
	}
	r.state.LastGood, r.state.Pending = want.Snapshot, nil
	r.state.FailedDisruptive = slices.DeleteFunc(slices.Clone(r.state.FailedDisruptive), func(o state.Outcome) bool { return o.Hash == want.Hash })
	r.markRestored()
	r.failed, r.backoff = nil, newBackoff()
	r.recordOutcome(want, nil)
	r.markChecked()
}

func (r *Runner) markRestored() {
	r.state.PartiallyApplied, r.state.PartiallyAppliedKept, r.state.RestoreError = nil, false, ""
	r.state.BootID, r.state.Handler, r.state.Abandoned = r.BootID, r.Fingerprint, state.Abandoned{}
}

// fail records that want has failed, and undoes whatever it did to the node.
func (r *Runner) fail(ctx context.Context, want state.Attempt, failure *handler.Failure) {
	r.state.Pending = nil
	before := r.state.Outcome
	r.recordOutcome(want, failure)
	if !failure.Untouched {
		r.askToRestore(want)
	}
	disruptive := r.state.Permit.Open || r.state.RestoreNeeds != nil
	if disruptive {
		r.remember(r.state.Outcome)
	}
	if !failure.Untouched {
		if p := &r.state.Permit; p.Open && p.Reboots && (p.BootID != r.BootID || r.owesReboot()) {
			p.RebootOwed = true
		}
		// A removal that fails leaves the same config behind as before.
		if want.Present() || r.state.PartiallyApplied == nil {
			r.state.PartiallyApplied = &want.Snapshot
		}
		r.state.PartiallyAppliedKept = false
		if r.state.Fallback != nil && want.Hash == r.state.LastGood.Hash {
			r.state.LastGood, r.state.Fallback = *r.state.Fallback, nil
		}
		r.trySave()
		undo := r.state.Permit.RebootOwed || r.shouldUndo(ctx, want.Snapshot, failure)
		switch {
		case r.state.RestoreNeeds != nil:
		case undo:
			r.restore(ctx)
		default:
			r.state.PartiallyAppliedKept, r.state.RestoreError = true, ""
		}
		inOutage := undo && !disruptive && r.outageContinues(ctx, failure)
		if inOutage {
			r.postpone(before)
			return
		}
	}

	lastGood := r.state.LastGood
	diskError := failure.Reason == handler.ReasonStateNotSaved || failure.Reason == handler.ReasonStateDamaged
	r.failed = &failedAttempt{
		attemptKey: attemptKey{hash: want.Hash, attemptID: r.state.Outcome.AttemptID},
		retry:      !disruptive && (!lastGood.Present() || lastGood.Hash == want.Hash || (diskError && failure.Untouched)),
	}
	if !r.needsRestore() || failure.Untouched {
		r.retryAt = time.Now().Add(r.backoff.Step())
	}
	r.markChecked()
}

// shouldUndo is false only for a first config that has broken no check, if removing
// it could also remove what the node ran before the agent was installed.
func (r *Runner) shouldUndo(ctx context.Context, tried state.Snapshot, failure *handler.Failure) bool {
	if r.state.LastGood.Present() || r.Handler.Reversible() || failure.Reason == handler.ReasonHealthCheckFailed {
		return true
	}
	_, checkFailure := r.runChecks(ctx, tried, r.checksAfterApply(tried))
	return checkFailure != nil
}

// restore applies the last good config, or removes the config if there is none.
// If that fails, it is retried with backoff.
func (r *Runner) restore(ctx context.Context) {
	lastGood := r.state.LastGood
	cause := handler.CauseBoot
	if r.state.PartiallyApplied != nil {
		cause = handler.CauseRollback
	}
	if failure := r.apply(ctx, lastGood, true, cause); failure != nil {
		r.Log.Error("Cannot restore the last good config", "hash", lastGood.Hash, "reason", failure.Reason, "cause", failure.Summary)
		if r.state.RestoreError == "" {
			r.state.RestoreError = r.reportable(failure.Error(), maxNote)
			r.state.Outcome.BootID = r.BootID
		}
		r.retryAt = time.Now().Add(r.backoff.Step())
		return
	}
	r.Log.Info("Restored the last good config", "hash", lastGood.Hash)
	undone := r.state.PartiallyApplied != nil
	r.markRestored()
	r.discover(ctx)
	r.restartDrift(ctx)
	if undone {
		r.trySave()
	}
}

// apply makes the handler apply or remove target, and records the details that it returns.
func (r *Runner) apply(ctx context.Context, target state.Snapshot, repair bool, cause handler.Cause) *handler.Failure {
	request := func(snapshot state.Snapshot) handler.Request {
		request := r.request(snapshot, repair)
		request.Cause = cause
		return request
	}
	defer r.recordNotes(cause)
	if !target.Present() {
		applied := r.state.LastGood
		if partial := r.state.PartiallyApplied; partial != nil && partial.Present() {
			applied = *partial
		}
		if err := r.Handler.Remove(ctx, request(applied)); err != nil {
			return asFailure(err)
		}
		r.state.Details, r.state.DetailsError = nil, ""
		return nil
	}

	output, err := r.Handler.Apply(ctx, request(target))
	if _, discovers := r.Handler.(handler.Discoverer); !discovers {
		if details, invalid := parseDetails(output, r.mask); err == nil || details != nil {
			r.state.Details, r.state.DetailsError = details, ""
			if invalid != nil {
				r.state.DetailsError = invalid.Error()
			}
		}
	}
	if err != nil {
		return asFailure(err)
	}
	return nil
}

// recordNotes keeps the handler's reservations until the next change.
func (r *Runner) recordNotes(cause handler.Cause) {
	noter, ok := r.Handler.(handler.Noter)
	if ok && (cause == handler.CauseChange || len(noter.Notes()) > 0) {
		r.state.Note = r.reportable(strings.Join(noter.Notes(), "; "), maxDetail)
	}
}

// recordOutcome records the outcome of want. A repeated failure keeps its first
// message, so that varying command output does not cause a stream of reports.
func (r *Runner) recordOutcome(want state.Attempt, failure *handler.Failure) {
	previous := r.state.Outcome
	outcome := state.Outcome{Hash: want.Hash, AttemptID: want.AttemptID, BootID: r.BootID, Detail: previous.Detail}
	if want.AttemptID == "" && want.Hash == previous.Hash {
		outcome.AttemptID = previous.AttemptID
	}
	if failure != nil {
		outcome.Reason, outcome.Summary = failure.Reason, failure.Summary
	}
	if outcome == previous {
		return
	}

	outcome.Detail = ""
	if failure == nil {
		r.Log.Info("Applied", "hash", want.Hash, "attemptID", outcome.AttemptID)
	} else {
		r.Log.Warn("Failed", "hash", want.Hash, "attemptID", outcome.AttemptID, "reason", failure.Reason, "cause", failure.Summary)
		if failure.Cause != nil {
			outcome.Detail = r.reportable(failure.Cause.Error(), maxDetail)
		}
	}
	r.state.Outcome = outcome
}

func asFailure(err error) *handler.Failure {
	if failure, ok := errors.AsType[*handler.Failure](err); ok {
		return failure
	}
	return &handler.Failure{Reason: handler.ReasonApplyFailed, Summary: "the handler failed", Cause: err}
}

func notSaved(err error, untouched bool) *handler.Failure {
	return &handler.Failure{
		Reason:    handler.ReasonStateNotSaved,
		Summary:   "cannot write to the agent's state directory, which needs free space and write access",
		Cause:     err,
		Untouched: untouched,
	}
}
