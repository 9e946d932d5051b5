package unit

import (
	"context"
	"errors"
	"fmt"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

var errNoUnit = errors.New("there is no such unit; correct its name, or install it")

// Enabled is the kind for whether a unit starts at boot.
type Enabled struct{ Systemd *Systemd }

var _ engine.Kind[bool, bool] = Enabled{}

// Name returns the stored name of the kind.
func (Enabled) Name() string { return "unit-enabled" }

// Diff takes a unit that has no file yet for disabled, because the same change may bring one.
func (k Enabled) Diff(ctx context.Context, name string, want bool, recorded *bool) (engine.Step, bool, error) {
	state, err := k.fileState(ctx, name)
	enabled := state == "enabled"
	original := enabled
	if recorded != nil {
		original = *recorded
	}
	if err != nil || enabled == want {
		return engine.Step{Removes: !want}, original, err
	}
	step := engine.Step{Message: "is " + state + ", not " + map[bool]string{true: "enabled", false: "disabled"}[want], Removes: !want}
	step.Apply = func(ctx context.Context) error {
		if state == missing {
			return errNoUnit
		}
		return k.set(ctx, name, want)
	}
	return step, original, nil
}

// Undo leaves a unit alone whose file has gone.
func (k Enabled) Undo(ctx context.Context, name string, original bool) (engine.Step, error) {
	if state, err := k.fileState(ctx, name); err != nil || state == missing {
		return engine.Step{}, err
	}
	step, _, err := k.Diff(ctx, name, original, nil)
	return step, err
}

const missing = "missing"

func (k Enabled) fileState(ctx context.Context, name string) (state string, err error) {
	err = k.Systemd.call(ctx, func(ctx context.Context, conn *systemd.Conn) error {
		property, err := conn.GetUnitPropertyContext(ctx, name, "UnitFileState")
		if err == nil {
			state, _ = property.Value.Value().(string)
		}
		return err
	})
	if state == "" || state == "bad" {
		state = missing
	}
	return state, err
}

func (k Enabled) set(ctx context.Context, name string, enabled bool) error {
	err := k.Systemd.call(ctx, func(ctx context.Context, conn *systemd.Conn) (err error) {
		if enabled {
			_, _, err = conn.EnableUnitFilesContext(ctx, []string{name}, false, false)
		} else {
			_, err = conn.DisableUnitFilesContext(ctx, []string{name}, false)
		}
		return errors.Join(err, conn.ReloadContext(ctx))
	})
	if err != nil {
		return err
	}
	state, err := k.fileState(ctx, name)
	if err == nil && (state == "enabled") != enabled {
		return fmt.Errorf("it is still %s; leave out enabled, or give the unit an [Install] section", state)
	}
	return err
}

// Running is the kind for whether a unit is active.
type Running struct{ *Jobs }

var _ engine.Kind[bool, bool] = Running{}

// Name returns the stored name of the kind.
func (Running) Name() string { return "unit-running" }

// Diff takes a unit that is starting for one that runs.
func (k Running) Diff(ctx context.Context, name string, want bool, recorded *bool) (engine.Step, bool, error) {
	status, err := k.Systemd.Status(ctx, name)
	original := status.running()
	if recorded != nil {
		original = *recorded
	}
	k.wanted(name, want)
	if err != nil || status.running() == want {
		return engine.Step{Removes: !want}, original, err
	}
	if !want {
		return engine.Step{Message: "is running", Removes: true, Apply: func(ctx context.Context) error { return k.stop(ctx, name) }}, original, nil
	}
	step := engine.Step{Message: "is " + status.Active + ", not running", Apply: func(ctx context.Context) error { return k.start(ctx, name) }}
	if !status.Exists {
		step.Message, step.Apply = "is missing", func(context.Context) error { return errNoUnit }
	}
	return step, original, nil
}

// Undo leaves a unit alone whose file has gone.
func (k Running) Undo(ctx context.Context, name string, original bool) (engine.Step, error) {
	if status, err := k.Systemd.Status(ctx, name); err != nil || !status.Exists && original {
		return engine.Step{}, err
	}
	step, _, err := k.Diff(ctx, name, original, nil)
	return step, err
}
