package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// Kind observes and changes one kind of resource. W is what a config wants, and O is
// what is stored in order to put a resource back. No method but Forget changes anything.
type Kind[W, O any] interface {
	// Name is stored with each original, so it never changes.
	Name() string
	// Diff compares a resource with want. original is nil if there is none yet, and
	// the result is stored as the original before the step runs.
	Diff(ctx context.Context, name string, want W, original *O) (Step, O, error)
	// Undo compares a resource with its original.
	Undo(ctx context.Context, name string, original O) (Step, error)
}

// Keeper is a Kind that keeps more on disk than the stored original.
type Keeper[O any] interface {
	// Forget deletes all of that.
	Forget(name string, original O)
}

// Step is what makes one resource as it should be. Any function may be nil.
type Step struct {
	// Message says what differs. Diff may show it in full.
	Message string
	Diff    func() string
	// Parts replace Message in reports, for a resource that has many.
	Parts []handler.Difference
	// Removes is set if the step takes something away, so that it runs before others.
	Removes bool

	// All steps of a change validate, and then all prepare, before any applies.
	// Neither changes what other programs see.
	Validate func(context.Context) error
	Prepare  func() error
	// Apply is nil if nothing differs.
	Apply func(context.Context) error
	// Remaining replaces the stored original once the transaction has succeeded. It
	// is for a resource with parts, which forgets those that Apply has put back.
	Remaining any
	// Discard runs when the transaction ends, and deletes whatever Prepare has made in vain.
	Discard func()
	// Done runs once a resource has left the store, after its step from Undo.
	Done func()
}

// Note is an error that does not fail a change. It is said in the report.
type Note string

func (n Note) Error() string { return string(n) }

// Notef formats a Note.
func Notef(format string, args ...any) error { return Note(fmt.Sprintf(format, args...)) }

// Phase orders the steps of a change. The numbers are stored.
type Phase int

// A module needs its options file, a sysctl its module, and a unit its files.
const (
	PhaseModuleFiles Phase = 10
	PhaseModules     Phase = 20
	PhaseSysctls     Phase = 30
	PhaseFiles       Phase = 40
	PhaseNetwork     Phase = 50
	PhaseUnits       Phase = 60
)

// Resource is one thing that a config wants. Want makes one.
type Resource struct {
	// ID names the resource in reports, such as file:/etc/motd.
	ID    string
	Phase Phase
	// Observe makes the engine compare the resource and never touch it.
	Observe bool
	// Implied is set if the resource exists only for the sake of others. It has no
	// owner, and its differences are not reported.
	Implied bool
	// Unnamed is set if the config covers the resource without naming it, as when it
	// prunes a directory. One that was named before has left the config.
	Unnamed bool
	// Private is set if the resource has a secret. Its diff is then not shown, even
	// if a later config only observes it.
	Private bool
	// HasParts is set if its steps have Parts.
	HasParts bool
	// Claim is what one component at most may manage. It defaults to the kind and the name.
	Claim    string
	OnChange []Action
	// Disruption is set if a change of the resource needs a permit.
	Disruption string

	kind, name string
	diff       func(ctx context.Context, original json.RawMessage) (Step, json.RawMessage, error)
}

// Want returns the resource of a kind that has this name.
func Want[W, O any](kind Kind[W, O], name string, want W, phase Phase) Resource {
	key := keyOf(kind.Name(), name)
	return Resource{
		ID: key, Claim: key, Phase: phase, kind: kind.Name(), name: name,
		diff: func(ctx context.Context, stored json.RawMessage) (Step, json.RawMessage, error) {
			var original *O
			if stored != nil {
				if err := json.Unmarshal(stored, &original); err != nil {
					return Step{}, nil, err
				}
			}
			step, next, err := kind.Diff(ctx, name, want, original)
			if err != nil {
				return Step{}, nil, err
			}
			stored, err = json.Marshal(next)
			return step, stored, err
		},
	}
}

func keyOf(kind, name string) string { return kind + ":" + name }

func (r *Resource) key() string { return keyOf(r.kind, r.name) }

// Restorer puts back resources of one kind, which no config names any more.
type Restorer struct {
	kind   string
	undo   func(ctx context.Context, name string, original json.RawMessage) (Step, error)
	forget func(name string, original json.RawMessage)
}

// Restores returns the Restorer of a kind.
func Restores[W, O any](kind Kind[W, O]) Restorer {
	return Restorer{
		kind: kind.Name(),
		undo: func(ctx context.Context, name string, stored json.RawMessage) (Step, error) {
			var original O
			if err := json.Unmarshal(stored, &original); err != nil {
				return Step{}, err
			}
			return kind.Undo(ctx, name, original)
		},
		forget: func(name string, stored json.RawMessage) {
			var original O
			if keeper, ok := kind.(Keeper[O]); ok && json.Unmarshal(stored, &original) == nil {
				keeper.Forget(name, original)
			}
		},
	}
}
