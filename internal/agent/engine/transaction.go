package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// transaction is one call of Apply.
type transaction struct {
	*Engine
	request handler.Request
	plan    Plan
	// before is the store at the start, and next is the store as it is to be saved.
	before, next store

	tasks []*task
	// forgotten are the keys of records that need no step.
	forgotten []string
	// owed are the actions that the steps so far call for.
	owed []Action
	// touched is set once a step has been applied.
	touched bool
	// failure is the first error.
	failure *handler.Failure
	notes   []string
}

// stopped reports whether an error has ended the transaction. Only a change stops: in
// all other cases the node needs as much of its last good config as it can get.
func (t *transaction) stopped() bool {
	return t.failure != nil && t.request.Cause == handler.CauseChange
}

func (t *transaction) fail(failure *handler.Failure) {
	if t.failure == nil {
		t.failure = failure
	}
}

// failOn records an error of a resource, and reports whether it is more than a Note.
func (t *transaction) failOn(id string, err error) bool {
	if err == nil {
		return false
	}
	if note, ok := errors.AsType[Note](err); ok {
		if text := id + " " + string(note); !slices.Contains(t.notes, text) {
			t.notes = append(t.notes, text)
		}
		return false
	}
	failure, ok := errors.AsType[*handler.Failure](err)
	switch {
	case ok:
	case len(t.plan.Resources) == 0:
		failure = &handler.Failure{Reason: handler.ReasonRemoveFailed, Summary: "cannot put a resource back", Cause: fmt.Errorf("%s: %w", id, err)}
	default:
		failure = &handler.Failure{Reason: handler.ReasonApplyFailed, Summary: "cannot apply a resource", Cause: fmt.Errorf("%s: %w", id, err)}
	}
	t.fail(failure)
	return true
}

func (t *transaction) run(ctx context.Context) error {
	t.planTasks(ctx)
	defer discard(slices.Clone(t.tasks))
	t.keepTasks(func(next *task) bool { return next.Validate == nil || !t.failOn(next.id, next.Validate(ctx)) })
	if t.stopped() {
		t.failure.Untouched = true
		return t.failure
	}

	t.owed = merged(t.before.Pending, t.plan.Always)
	intended := slices.Clone(t.owed)
	for _, next := range t.tasks {
		if next.Apply != nil {
			intended = append(intended, next.actions...)
		}
	}
	t.next.Pending = merged(intended)
	t.saveIntent()
	t.keepTasks(func(next *task) bool { return next.Prepare == nil || !t.failOn(next.id, next.Prepare()) })
	if t.stopped() {
		t.abandon()
		t.failure.Untouched = true
		return t.failure
	}

	firstUnit := slices.IndexFunc(t.tasks, func(next *task) bool { return next.phase >= PhaseUnits && (next.wanted != nil || !next.Removes) })
	if firstUnit < 0 {
		firstUnit = len(t.tasks)
	}
	t.applyTasks(ctx, t.tasks[:firstUnit])
	t.runActions(ctx, func(action Action) bool { return action.Verb == ReloadManager })
	t.applyTasks(ctx, t.tasks[firstUnit:])
	t.runActions(ctx, func(action Action) bool { return action.Verb != ReloadManager })

	t.next.Pending = t.owed
	if t.failure != nil {
		_ = t.save(t.next) // The saved intent covers all of this.
		t.failure.Untouched = false
		return t.failure
	}
	t.finish()
	return nil
}

func discard(tasks []*task) {
	for _, next := range tasks {
		if next.Discard != nil {
			next.Discard()
		}
	}
}

// keepTasks drops the tasks for which do fails.
func (t *transaction) keepTasks(do func(*task) bool) {
	t.tasks = slices.DeleteFunc(t.tasks, func(next *task) bool { return t.stopped() || !do(next) })
}

// saveIntent saves what a later run needs in order to undo the steps that follow. A
// return to the last good config goes on without it, because the disk may be full.
func (t *transaction) saveIntent() {
	if err := t.save(t.next); err != nil && t.request.Cause == handler.CauseChange {
		t.fail(&handler.Failure{Reason: handler.ReasonStateNotSaved, Summary: "cannot write to the agent's state directory", Cause: err})
	}
}

// abandon drops the records of a change that has touched nothing.
func (t *transaction) abandon() {
	for key, r := range t.next.Records {
		if earlier, known := t.before.Records[key]; !known || earlier.Standing == left {
			t.forget(key, r)
		}
	}
	_ = t.save(t.before) // Records of untouched resources do no harm.
}

func (t *transaction) forget(key string, r record) {
	kind, name := splitKey(key)
	if restorer := t.restorer(kind); restorer != nil {
		restorer.forget(name, r.Original)
	}
}

func (t *transaction) applyTasks(ctx context.Context, tasks []*task) {
	for _, next := range tasks {
		if t.stopped() {
			return
		}
		if next.Prepare == nil && t.touched && !t.observeAgain(ctx, next) || next.Apply == nil {
			continue
		}
		t.owed, t.touched = append(t.owed, next.actions...), true
		err := next.Apply(ctx)
		_, next.stays = errors.AsType[Note](err)
		t.failOn(next.id, err)
	}
}

// observeAgain is for a resource that an earlier step may have changed or created,
// as a module does to a sysctl. It reports whether the step may run.
func (t *transaction) observeAgain(ctx context.Context, next *task) bool {
	planned, differed := next.actions, next.Apply != nil
	recorded := t.next.Records[next.key].Original
	if next.wanted != nil && !t.observe(ctx, next) || next.wanted == nil && !t.observeLeaving(ctx, next) {
		return false
	}
	if differed {
		// The plan knows which units were active before any step.
		next.actions = merged(next.actions, planned)
	}
	if next.Apply == nil {
		return true
	}
	if !differed || !bytes.Equal(recorded, t.next.Records[next.key].Original) {
		t.next.Pending = merged(t.next.Pending, next.actions)
		t.saveIntent()
	}
	return !t.stopped() &&
		(next.Validate == nil || !t.failOn(next.id, next.Validate(ctx))) &&
		(next.Prepare == nil || !t.failOn(next.id, next.Prepare()))
}

func (t *transaction) runActions(ctx context.Context, selected func(Action) bool) {
	t.owed = merged(t.owed)
	for _, action := range slices.Clone(t.owed) {
		if t.stopped() {
			return
		}
		if !selected(action) {
			continue
		}
		var err error
		// A restart also does what a reload would.
		if action.Verb != Reload || !slices.ContainsFunc(t.next.Pending, Action{Verb: Restart, Args: action.Args}.same) {
			err = t.plan.Actor.Run(ctx, action)
		}
		if _, isNote := errors.AsType[Note](err); err != nil && !isNote && !t.requires(action) {
			err = Notef("belongs to another config, and failed: %v", err)
		}
		if !t.failOn(action.String(), err) {
			t.owed = slices.DeleteFunc(t.owed, action.same)
		}
	}
}

// requires is false for an action that only a failed or reverted config has. It may
// be the very thing that is broken, and must not keep the node from going back.
func (t *transaction) requires(action Action) bool {
	has := func(actions []Action) bool { return slices.ContainsFunc(actions, action.same) }
	return has(t.plan.Always) ||
		slices.ContainsFunc(t.plan.Resources, func(r Resource) bool { return !r.Observe && has(r.OnChange) }) ||
		!t.reverting() && slices.ContainsFunc(t.tasks, func(next *task) bool { return has(next.actions) })
}

// finish records the success. If the disk cannot take that, a later run repeats steps
// that find nothing to do.
func (t *transaction) finish() {
	if len(t.next.Pending) == 0 {
		t.next.Pending = nil
	}
	if t.request.Cause != handler.CauseDrift && t.request.Hash != t.next.Hash {
		t.next.Hash, t.next.PreviousHash = t.request.Hash, t.next.Hash
	}
	for _, next := range t.tasks {
		t.keepRemaining(next)
	}
	leaving := slices.DeleteFunc(t.tasks, func(next *task) bool { return next.wanted != nil })
	for _, next := range leaving {
		r := t.next.Records[next.key]
		r.Standing = left
		if next.stays {
			r.Standing = observed
		}
		t.next.Records[next.key] = r
		if len(t.plan.Resources) == 0 {
			t.forgotten = append(t.forgotten, next.key)
		}
	}
	if len(t.plan.Resources) == 0 {
		t.next.Hash, t.next.PreviousHash = "", ""
	}
	// What the kinds keep is deleted only once the store no longer needs it. After a
	// removal the store can go too, which needs no space.
	if t.save(t.next) != nil && (len(t.plan.Resources) > 0 || t.dir.Remove(StoreFile) != nil) {
		return
	}
	for _, next := range leaving {
		if next.Done != nil {
			next.Done()
		}
	}
	for _, key := range t.forgotten {
		t.forget(key, t.next.Records[key])
		delete(t.next.Records, key)
	}
	_ = t.save(t.next)
}

func (t *transaction) keepRemaining(next *task) {
	if next.Remaining == nil {
		return
	}
	// After an error the whole original stays, which covers what remains.
	if remaining, err := json.Marshal(next.Remaining); err == nil {
		r := t.next.Records[next.key]
		r.Original = remaining
		t.next.Records[next.key] = r
	}
}
