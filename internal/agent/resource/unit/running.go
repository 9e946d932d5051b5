package unit

import (
	"context"
	"errors"
	"fmt"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

var errNoUnit = errors.New("there is no such unit; correct its name, or install it")

// Running is the kind for whether a unit is active.
type Running struct{ *Jobs }

var _ engine.Kind[bool, bool] = Running{}

// Name returns the stored name of the kind.
func (Running) Name() string { return "unit-running" }

// Diff takes a unit that is starting for one that runs.
func (k Running) Diff(ctx context.Context, name string, want bool, recorded *bool) (engine.Step, bool, error) {
	status, err := k.Systemd.Status(ctx, name)
	if err != nil {
		return engine.Step{}, false, err
	}
	if status.ID != name {
		// The bounds were checked for the name, before an earlier step made it an alias.
		return engine.Step{}, false, fmt.Errorf("it has become an alias of %s; name that unit", status.ID)
	}
	original := status.running()
	if recorded != nil {
		original = *recorded
	}
	return k.step(status, want), original, nil
}

// Undo leaves a unit alone whose file has gone, or whose name is now another unit's.
func (k Running) Undo(ctx context.Context, name string, original bool) (engine.Step, error) {
	status, err := k.Systemd.Status(ctx, name)
	if err != nil || status.ID != name || !status.Exists && original {
		return engine.Step{}, err
	}
	step := k.step(status, original)
	if !original && status.Active == "failed" {
		// systemd would go on listing it, even without its file.
		step.Message, step.Apply = "has failed", func(ctx context.Context) error { return k.Systemd.resetFailed(ctx, name) }
	}
	return step, nil
}

func (k Running) step(status Status, want bool) engine.Step {
	if !want {
		k.settle(status.ID)
	}
	switch {
	case status.running() == want:
		return engine.Step{Removes: !want}
	case !want:
		return engine.Step{Message: "is running", Removes: true, Apply: func(ctx context.Context) error { return k.stop(ctx, status.ID) }}
	case !status.Exists:
		return engine.Step{Message: "is missing", Apply: func(context.Context) error { return errNoUnit }}
	}
	return engine.Step{Message: "is " + status.Active + ", not running", Apply: func(ctx context.Context) error { return k.start(ctx, status.ID) }}
}
