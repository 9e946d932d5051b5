package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// task is the part of a transaction that is about one resource.
type task struct {
	Step
	key, id string
	phase   Phase
	// wanted is nil for a resource that is put back.
	wanted *Resource
	// actions and disruption apply if the step has an Apply.
	actions    []Action
	disruption string
	// stays is set if the step could not put the resource back.
	stays bool
}

// planTasks observes every resource, and changes only t.
func (t *transaction) planTasks(ctx context.Context) {
	named := map[string]bool{}
	for i := range t.plan.Resources {
		r := &t.plan.Resources[i]
		stored, known := t.before.Records[r.key()]
		switch {
		case r.Observe && known && stored.Standing == managed && stored.AdoptedFrom != "" && stored.AdoptedFrom == t.request.Hash:
			continue // This undoes the adoption.
		case r.Observe && known && stored.Standing == managed && r.Unnamed && !stored.Unnamed:
			continue // It has left the config.
		case r.Observe && known && stored.Standing == managed:
			stored.Standing = observed
			t.next.Records[r.key()] = stored
		case r.Observe:
		case t.request.Cause != handler.CauseDrift || r.Implied || t.drifted(r):
			t.planWanted(ctx, r)
		}
		named[r.key()] = true
	}
	if t.request.Cause != handler.CauseDrift {
		for _, key := range slices.Sorted(maps.Keys(t.before.Records)) {
			if !named[key] && (!t.plan.Partial || t.before.Records[key].AdoptedFrom == t.request.Hash) {
				t.planLeaving(ctx, key)
			}
		}
	}
	slices.SortStableFunc(t.tasks, compareTasks)
}

// drifted reports whether a repair covers the resource. The parts of a resource are
// not known here, so one that has them is always covered.
func (t *transaction) drifted(r *Resource) bool {
	return r.HasParts || slices.Contains(t.request.Drifted, r.ID)
}

// compareTasks first takes away what leaves the config, in the reverse order of its
// making. The rest goes by phase. A name sorts after that of its directory.
func compareTasks(a, b *task) int {
	rank := func(t *task) []int {
		switch {
		case t.Removes && (t.phase == PhaseFiles || t.phase == PhaseModuleFiles):
			// Whatever the reason, an entry must go before its directory.
			return []int{0, -int(PhaseFiles)}
		case t.Removes && t.wanted == nil:
			return []int{0, -int(t.phase)}
		case t.Removes:
			return []int{1, int(t.phase), 0}
		}
		return []int{1, int(t.phase), 1}
	}
	if order := slices.Compare(rank(a), rank(b)); order != 0 {
		return order
	}
	if a.Removes {
		return cmp.Compare(b.key, a.key)
	}
	return cmp.Compare(a.key, b.key)
}

func (t *transaction) planWanted(ctx context.Context, r *Resource) {
	if owner := t.owners.other(t.dir, r.Claim); owner != "" && !r.Implied {
		t.fail(&handler.Failure{
			Reason: handler.ReasonAlreadyOwned, Summary: "the component " + owner + " already manages a resource of this config",
			Cause: fmt.Errorf("%s; name it in one component only", r.ID),
		})
		return
	}
	next := &task{key: r.key(), id: r.ID, phase: r.Phase, wanted: r, disruption: r.Disruption}
	if t.reverting() {
		// Going back takes what the change took, which the older config may not say.
		next.disruption = max(next.disruption, t.before.Records[next.key].Disruption)
	}
	next.disruption = cmp.Or(next.disruption, t.formerlyNamed(r).Disruption)
	if t.observe(ctx, next) {
		t.tasks = append(t.tasks, next)
	}
}

// formerlyNamed returns the record of a resource that has left the config and is still
// covered by it, so that its own handling applies once more. Otherwise it is empty.
func (t *transaction) formerlyNamed(r *Resource) record {
	stored := t.before.Records[r.key()]
	if (r.Unnamed || r.Implied) && stored.Standing == managed && stored.Claim != "" && !stored.Unnamed {
		return stored
	}
	return record{}
}

// adoptedFrom returns the AdoptedFrom of a new record, which replaces earlier if there is one.
func (t *transaction) adoptedFrom(earlier record) string {
	switch {
	case t.request.Cause == handler.CauseRollback && earlier.Original != nil:
		return earlier.AdoptedFrom
	case t.request.Hash == t.before.Hash:
		// The config has been applied before, and has now found something new to prune.
		return t.before.PreviousHash
	}
	return t.before.Hash
}

// observe fills in the step of a wanted resource, and records its original. It
// reports whether the step may run.
func (t *transaction) observe(ctx context.Context, next *task) bool {
	r := next.wanted
	stored, known := t.next.Records[next.key]
	var original json.RawMessage
	if known && stored.Standing != left {
		original = stored.Original
	}
	step, kept, err := r.diff(ctx, original)
	if err == nil && stored.Standing == observed && step.Apply != nil && t.request.Cause != handler.CauseRollback {
		// The resource has been someone else's since, so this is a new adoption.
		original = nil
		step, kept, err = r.diff(ctx, nil)
	}
	if err != nil {
		t.failOn(r.ID, err)
		return false
	}
	next.Step, next.actions = step, slices.Concat(r.OnChange, t.formerlyNamed(r).OnChange)
	if !t.admit(ctx, next) {
		return false
	}
	record := recordOf(r, kept)
	record.OnChange, record.AdoptedFrom = merged(next.actions[:len(r.OnChange)]), stored.AdoptedFrom
	if original == nil {
		record.AdoptedFrom = t.adoptedFrom(stored)
	}
	if earlier := t.before.Records[next.key]; t.reverting() && step.Apply != nil {
		// Whatever was restarted for the other config still runs with it.
		next.actions = merged(next.actions, earlier.OnChange)
	}
	t.next.Records[next.key] = record
	return true
}

func (t *transaction) planLeaving(ctx context.Context, key string) {
	stored := t.before.Records[key]
	if stored.Standing != managed {
		t.forgotten = append(t.forgotten, key)
		return
	}
	next := &task{key: key, id: stored.ID, phase: stored.Phase, actions: stored.OnChange, disruption: stored.Disruption}
	if t.observeLeaving(ctx, next) {
		t.tasks = append(t.tasks, next)
	}
}

func (t *transaction) observeLeaving(ctx context.Context, next *task) bool {
	kind, name := splitKey(next.key)
	restorer := t.restorer(kind)
	if restorer == nil {
		t.failOn(next.id, fmt.Errorf("this agent does not know the kind %s; run the agent that applied it", kind))
		return false
	}
	step, err := restorer.undo(ctx, name, t.before.Records[next.key].Original)
	if t.failOn(next.id, err) {
		return false
	}
	next.Step = step
	return t.admit(ctx, next)
}

func (t *transaction) restorer(kind string) *Restorer {
	i := slices.IndexFunc(t.plan.Restorers, func(r Restorer) bool { return r.kind == kind })
	if i < 0 {
		return nil
	}
	return &t.plan.Restorers[i]
}

// admit checks what a step that changes something would cause.
func (t *transaction) admit(ctx context.Context, next *task) bool {
	if next.Apply == nil {
		return true
	}
	switch {
	case next.disruption == "" || t.request.Permitted || t.request.Cause == handler.CauseRollback:
	case t.request.Cause == handler.CauseChange:
		t.fail(&handler.Failure{
			Reason: handler.ReasonPermitRequired, Summary: "a resource that needs a permit for " + next.disruption + " came to differ during the change",
			Cause: fmt.Errorf("%s; give the resource that changes it the same disruption", next.id),
		})
		return false
	default:
		return false // It is reported as drift.
	}
	next.actions = slices.Clone(next.actions)
	for i, action := range next.actions {
		planned, err := t.plan.Actor.Plan(ctx, action)
		switch {
		case err == nil:
			next.actions[i] = planned
			next.actions[i].WasActive = planned.WasActive || t.reverting() && action.WasActive
		case next.wanted != nil && t.failOn(next.id, err):
			return false
		}
	}
	return true
}

// reverting reports whether the node goes back to the config from before the last change.
func (t *transaction) reverting() bool {
	return t.request.Cause == handler.CauseRollback || t.request.Hash != "" && t.request.Hash == t.before.PreviousHash
}
