package engine

import (
	"context"
	"encoding/json"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// maxDiffs is how many differences get their full text. A report has no room for more.
const maxDiffs = 20

// Engine manages the resources of one component. Its methods must not be called at the same time.
type Engine struct {
	dir    *state.Dir
	owners *Owners
	store  store
	// unsaved is set while the disk has an older store, as when it is full.
	unsaved bool
	notes   []string
}

// Plan is everything that a config wants. With no resources, it puts everything back.
type Plan struct {
	Resources []Resource
	// Restorers must cover every kind that the component has ever managed.
	Restorers []Restorer
	// Partial is set if the config has more resources than these. Only what a later
	// config has brought is then put back.
	Partial bool
	// Always are actions that run even if nothing differs.
	Always []Action
	Actor  Actor
}

// New returns the engine of the component that has dir, and registers what it owns.
func New(dir *state.Dir, owners *Owners) *Engine {
	e := &Engine{dir: dir, owners: owners, store: store{}.clone()}
	_ = e.load() // Apply reports a damaged store.
	return e
}

// Open reads the store again. Call it before a Plan is made for Apply.
func (e *Engine) Open() error {
	if err := e.load(); err != nil {
		return &handler.Failure{Reason: handler.ReasonStateDamaged, Summary: err.Error(), Untouched: true}
	}
	return nil
}

// Import records the original of a resource that an earlier agent has stored in
// another form. It does nothing if the resource has a record.
func Import[O any](e *Engine, resource Resource, original O) error {
	if _, known := e.store.Records[resource.key()]; known && !e.unsaved {
		return nil
	}
	return SetOriginal(e, resource, original)
}

// SetOriginal is Import that replaces a record. If the disk cannot take the record,
// the engine still uses it, and saves it later.
func SetOriginal[O any](e *Engine, resource Resource, original O) error {
	stored, err := json.Marshal(original)
	if err != nil {
		return err
	}
	next := e.store.clone()
	next.Records[resource.key()] = recordOf(&resource, stored)
	return e.save(next)
}

func recordOf(r *Resource, original json.RawMessage) record {
	result := record{ID: r.ID, Phase: r.Phase, Original: original, OnChange: merged(r.OnChange), Disruption: r.Disruption, Unnamed: r.Unnamed, Private: r.Private}
	if !r.Implied {
		result.Claim = r.Claim
	}
	return result
}

// Remembered returns the names of the resources of a kind that the engine Remembers, sorted.
func (e *Engine) Remembered(kind string) []string {
	var names []string
	for key, r := range e.store.Records {
		if itsKind, name := splitKey(key); itsKind == kind && r.Standing != left {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Remembers reports whether the engine has the original of a resource that has not been put back.
func (e *Engine) Remembers(kind, name string) bool {
	r, known := e.store.Records[keyOf(kind, name)]
	return known && r.Standing != left
}

// OriginalOf returns the original of a resource, if it would be put back.
func OriginalOf[O any](e *Engine, kind, name string) (original O, found bool) {
	r, known := e.store.Records[keyOf(kind, name)]
	found = known && r.Standing == managed && json.Unmarshal(r.Original, &original) == nil
	return original, found
}

// OwnedByOther reports whether another component manages a resource.
func (e *Engine) OwnedByOther(kind, name string) bool {
	return e.owners.other(e.dir, keyOf(kind, name)) != ""
}

// Empty reports whether there is nothing to put back and no action to run.
func (e *Engine) Empty() bool { return len(e.store.Records)+len(e.store.Pending) == 0 }

// Notes says what the latest Apply could not keep or put back.
func (e *Engine) Notes() []string { return e.notes }

// Diff compares the node with the resources, and changes nothing on it.
func (e *Engine) Diff(ctx context.Context, resources []Resource) []handler.Difference {
	if e.unsaved {
		_ = e.save(e.store) // The next call tries again.
	}
	var differences []handler.Difference
	for _, r := range resources {
		if r.Implied {
			continue
		}
		var original json.RawMessage
		stored := e.store.Records[r.key()]
		if stored.Standing == managed && !r.Observe {
			original = stored.Original
		}
		step, _, err := r.diff(ctx, original)
		difference := handler.Difference{Resource: r.ID, Message: step.Message, ReportOnly: r.Observe, Disruptive: r.Disruption != ""}
		switch {
		case err != nil:
			difference.Message, difference.ReportOnly = err.Error(), true
		case step.Apply == nil:
			continue
		case step.Parts != nil:
			differences = append(differences, step.Parts...)
			continue
		}
		if step.Diff != nil && !r.Private && (!stored.Private || stored.Standing == left) && len(differences) < maxDiffs {
			difference.Diff = step.Diff()
		}
		differences = append(differences, difference)
	}
	for _, action := range e.store.Pending {
		differences = append(differences, handler.Difference{Resource: "onChange:" + action.String(), Message: "has not succeeded since the last repair"})
	}
	return differences
}

// Preview plans and validates as Apply does, and stops there.
func (e *Engine) Preview(ctx context.Context, request handler.Request, plan Plan) (handler.Effect, error) {
	request.Permitted = true
	t := &transaction{Engine: e, request: request, plan: plan, before: e.store, next: e.store.clone()}
	t.planTasks(ctx)
	effect := handler.Effect{Changes: len(e.store.Pending) > 0}
	for _, next := range t.tasks {
		if next.Apply != nil {
			// "Reboot" sorts after "Drain".
			effect.Changes, effect.Disruption = true, max(effect.Disruption, next.disruption)
		}
	}
	// No node should be drained for a file that is then refused.
	if effect.Disruption != "" || request.Disruptive {
		t.keepTasks(func(next *task) bool { return next.Validate == nil || !t.failOn(next.id, next.Validate(ctx)) })
	}
	if t.failure != nil {
		return effect, t.failure
	}
	return effect, nil
}

// Apply makes the node match the plan. Its error is a *handler.Failure.
func (e *Engine) Apply(ctx context.Context, request handler.Request, plan Plan) error {
	t := &transaction{Engine: e, request: request, plan: plan, before: e.store, next: e.store.clone()}
	err := t.run(ctx)
	e.notes = t.notes
	return err
}
