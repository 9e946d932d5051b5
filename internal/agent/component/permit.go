package component

import (
	"context"
	"fmt"
	"slices"
	"time"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// maxRemembered is how many failed disruptive configs the state keeps.
const maxRemembered = 8

// cutOffRetries are for a node that has its workloads, and would be disrupted with no
// drain if it took a restart of kube-apiserver for being cut off. They take 90 s by
// default, or 3 min if packets are dropped. Kubernetes waits 5 min before it evicts the
// Pods of an unreachable node.
const cutOffRetries = 30

// effect is what a change would do to the node.
type effect struct {
	disruption v1alpha1.Disruption
	// moot is set if the component disrupts whenever it applies, and nothing differs.
	moot bool
}

// waiting is a change that has asked for a permit.
type waiting struct {
	need v1alpha1.Need
	// previewAt is when to find out again whether it still needs one.
	previewAt time.Time
}

func strongest(a, b v1alpha1.Disruption) v1alpha1.Disruption {
	if a.Covers(b) {
		return a
	}
	return b
}

// preview finds out what applying want would do, and changes nothing.
func (r *Runner) preview(ctx context.Context, want state.Attempt) (effect, *handler.Failure) {
	reapply := want.Hash == r.state.LastGood.Hash
	if reapply && r.state.BootID != r.BootID && !r.restoreAbandoned() {
		return effect{}, nil // Bringing the config back after a reboot never needs a permit.
	}
	found := handler.Effect{Changes: true}
	request := r.request(want.Snapshot, false)
	switch h := r.Handler.(type) {
	case handler.Previewer:
		var err error
		found, err = h.Preview(ctx, request, !want.Present())
		if err != nil {
			failure := asFailure(err)
			failure.Untouched = true
			return effect{}, failure
		}
	case handler.Differ:
		if r.Disruption != "" && r.Compares && want.Present() {
			differences, err := h.Diff(ctx, request)
			found.Changes = err != nil || len(differences) > 0
		}
	}
	if !found.Changes && !r.owesReboot() {
		return effect{moot: r.Disruption != ""}, nil
	}
	disruption := strongest(r.Disruption, v1alpha1.Disruption(found.Disruption))
	switch {
	case r.owesReboot():
		disruption = v1alpha1.DisruptionReboot
	case reapply && disruption != "":
		disruption = v1alpha1.DisruptionDrain // A repair never reboots.
	}
	if disruption == v1alpha1.DisruptionReboot && r.Rebooter.Refusal != nil {
		return effect{}, &handler.Failure{Reason: handler.ReasonRebootRefused, Summary: "the change needs a reboot, but " + r.Rebooter.Refusal.Error(), Untouched: true}
	}
	return effect{disruption: disruption}, nil
}

// servedPermit returns the permit in the view, unless the agent has taken or declined it.
func (r *Runner) servedPermit(view cluster.View) *v1alpha1.Permit {
	component := view.Component(r.Name)
	if component == nil || component.Permit == nil || component.Permit.ID == r.state.Permit.ID {
		return nil
	}
	return component.Permit
}

// permitFor returns the served permit if it allows what need asks for.
func (r *Runner) permitFor(need v1alpha1.Need) *v1alpha1.Permit {
	view, _ := r.View()
	permit := r.servedPermit(view)
	if permit == nil || permit.Hash != need.Hash || !permit.Disruption.Covers(need.Disruption) {
		return nil
	}
	return permit
}

// takePermit opens the permit. The caller saves the state before it changes the node.
func (r *Runner) takePermit(permit *v1alpha1.Permit, need v1alpha1.Need) {
	r.Log.Info("Using a permit", "id", permit.ID, "hash", need.Hash, "disruption", need.Disruption)
	r.state.Permit = state.Permit{ID: permit.ID, Open: true, BootID: r.BootID, Reboots: need.Disruption == v1alpha1.DisruptionReboot}
}

// waitsForPermit reports whether want must not be looked at again yet.
func (r *Runner) waitsForPermit(want *state.Attempt) bool {
	if r.waiting != nil && (want == nil || want.Hash != r.waiting.need.Hash) {
		r.waiting = nil
	}
	return r.waiting != nil && r.permitFor(r.waiting.need) == nil && time.Now().Before(r.waiting.previewAt)
}

// remember keeps a disruptive config that has failed from being tried again, even after a restart.
func (r *Runner) remember(outcome state.Outcome) {
	others := slices.DeleteFunc(slices.Clone(r.state.FailedDisruptive), func(o state.Outcome) bool { return o.Hash == outcome.Hash })
	r.state.FailedDisruptive = append(others[max(0, len(others)+1-maxRemembered):], outcome)
}

// refuseRemembered reports the earlier failure again, unless want is a new attempt.
func (r *Runner) refuseRemembered(want state.Attempt) (refused bool) {
	for _, outcome := range r.state.FailedDisruptive {
		key := attemptKey{hash: outcome.Hash, attemptID: outcome.AttemptID}
		if !key.stale(&want) {
			outcome.BootID = r.BootID
			r.state.Outcome, r.failed = outcome, &failedAttempt{attemptKey: key}
			return true
		}
	}
	return false
}

// askToRestore makes the restore wait for a permit if undoing failed would disrupt a node
// that has its workloads: in a soak, or after a change that found nothing to do.
func (r *Runner) askToRestore(failed state.Attempt) {
	awaitsBootConfig := r.state.LastGood.Present() && r.state.BootID != r.BootID
	if failed.Disruption == "" || r.state.Permit.Open || r.state.RestoreNeeds != nil || awaitsBootConfig {
		return
	}
	disruption := v1alpha1.DisruptionDrain
	if r.state.Fallback != nil && failed.Hash == r.state.LastGood.Hash {
		disruption = failed.Disruption
	}
	r.state.RestoreNeeds = &v1alpha1.Need{Hash: failed.Hash, Disruption: disruption, Restore: true}
}

// abandonRestore returns the permit of a restore that keeps failing. The workloads
// come back then, so the restore is not repeated.
func (r *Runner) abandonRestore() {
	r.state.Abandoned = state.Abandoned{BootID: r.BootID, RebootOwed: r.state.Permit.RebootOwed}
	r.state.PartiallyAppliedKept = r.state.PartiallyApplied != nil
	r.finishPermit(r.state.Permit.ID)
}

func (r *Runner) restoreAbandoned() bool { return r.state.Abandoned.BootID == r.BootID }

// owesReboot reports whether the next change must reboot, because the restore never did.
func (r *Runner) owesReboot() bool { return r.restoreAbandoned() && r.state.Abandoned.RebootOwed }

// failInSoak undoes a config that has passed its first checks. A node that is cut off cannot wait for a drain.
func (r *Runner) failInSoak(ctx context.Context, want state.Attempt, failure *handler.Failure) {
	r.inTurn(func() { r.fail(ctx, want, failure) })
	if r.state.RestoreNeeds != nil && failure.Disconnected {
		r.restoreWithPermit(ctx, nil)
	}
}

// awaitRestore restores once the node has been drained for that, or has lost the API.
func (r *Runner) awaitRestore(ctx context.Context, checkDue bool) {
	permit := r.permitFor(*r.state.RestoreNeeds)
	if permit == nil && !checkDue {
		return
	}
	if permit == nil {
		checks := slices.DeleteFunc(slices.Clone(r.Checks), func(c check.Check) bool { return !c.APIServer })
		cutOff := len(check.RunAll(ctx, withAPIServerRetries(checks, cutOffRetries), handler.Request{})) > 0
		r.markChecked()
		if !cutOff || ctx.Err() != nil {
			return
		}
	}
	r.restoreWithPermit(context.WithoutCancel(ctx), permit)
}

// restoreWithPermit takes nil for the permit of the change itself, which allows one restore.
func (r *Runner) restoreWithPermit(ctx context.Context, permit *v1alpha1.Permit) {
	need := *r.state.RestoreNeeds
	if permit != nil {
		r.takePermit(permit, need)
	}
	r.state.Permit.Open, r.state.Permit.RebootOwed = true, need.Disruption == v1alpha1.DisruptionReboot
	r.state.RestoreNeeds = nil
	r.trySave()
	if r.needsRestore() {
		r.inTurn(func() { r.restore(ctx) })
	}
}

// settlePermit ends a step. It closes the permit once the work under it is done, sets
// what the component needs, and declines a permit that is for something else.
func (r *Runner) settlePermit(view cluster.View) {
	if p := &r.state.Permit; p.Open && r.state.Pending == nil && p.RebootFrom == "" && !r.needsRestore() {
		if p.RebootOwed {
			p.RebootOwed, p.RebootFrom, p.RebootTries = false, r.BootID, 0
		} else {
			r.finishPermit(p.ID)
		}
	}
	switch {
	case r.state.Permit.Open:
		r.state.Needs = nil
		return
	case r.state.RestoreNeeds != nil:
		r.state.Needs = r.state.RestoreNeeds
	case r.waiting != nil:
		r.state.Needs = new(r.waiting.need)
	case !view.Synced:
		return // What was saved may still hold.
	case r.drift.needsPermit && r.compares():
		r.state.Needs = new(r.repairNeed())
	default:
		r.state.Needs = nil
	}
	if permit := r.servedPermit(view); permit != nil && (r.state.Needs == nil || r.permitFor(*r.state.Needs) == nil) {
		r.Log.Info("Returning a permit that is not needed", "id", permit.ID)
		r.finishPermit(permit.ID)
	}
}

// finishPermit makes the report echo the ID.
func (r *Runner) finishPermit(id string) {
	r.state.Permit, r.state.FinishedPermit = state.Permit{ID: id}, id
}

func (r *Runner) repairNeed() v1alpha1.Need {
	return v1alpha1.Need{Hash: r.state.LastGood.Hash, Disruption: v1alpha1.DisruptionDrain}
}

func describeNeed(need *v1alpha1.Need) string {
	return fmt.Sprintf("waiting for a permit (%s) for %s", need.Disruption, need.Hash)
}
