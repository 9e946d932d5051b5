package unit

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

// Enabled is the kind for whether a unit starts at boot.
type Enabled struct{ Systemd *Systemd }

// Installation is how a unit was enabled.
type Installation struct {
	Enabled bool `json:"enabled"`
	// Links are kept because systemd removes more of them than it can make again.
	Links links `json:"links,omitempty"`
}

var _ engine.Kind[bool, Installation] = Enabled{}

// Name returns the stored name of the kind.
func (Enabled) Name() string { return "unit-enabled" }

// Diff takes a unit that has no file yet for disabled, because the same change may bring one.
func (k Enabled) Diff(ctx context.Context, name string, want bool, recorded *Installation) (engine.Step, Installation, error) {
	state, err := k.Systemd.fileState(ctx, name)
	if err == nil && state == fileAlias {
		err = errors.New("it has become an alias; name the unit that it stands for")
	}
	if err == nil && recorded == nil {
		recorded = &Installation{Enabled: state == fileEnabled}
		recorded.Links, err = k.links(name)
	}
	if err != nil {
		return engine.Step{}, Installation{}, err
	}
	step := engine.Step{Removes: !want}
	if (state == fileEnabled) == want {
		return step, *recorded, nil
	}
	step.Message = "is " + state + ", not " + map[bool]string{true: "enabled", false: "disabled"}[want]
	step.Apply = func(ctx context.Context) error {
		if state == fileMissing {
			return errNoUnit
		}
		if err := errors.Join(k.set(ctx, name, want), k.Systemd.Reload(ctx)); err != nil {
			return err
		}
		now, err := k.Systemd.fileState(ctx, name)
		if err == nil && (now == fileEnabled) != want {
			return fmt.Errorf("it is still %s; leave out enabled, or give the unit an [Install] section", now)
		}
		return err
	}
	return step, *recorded, nil
}

// Undo leaves a unit alone that has since lost its file, been masked or become an alias.
func (k Enabled) Undo(ctx context.Context, name string, original Installation) (engine.Step, error) {
	state, err := k.Systemd.fileState(ctx, name)
	if err != nil || state == fileMissing || state == fileAlias || state == fileMasked {
		return engine.Step{}, err
	}
	found, err := k.links(name)
	step := engine.Step{Removes: !original.Enabled}
	switched := (state == fileEnabled) != original.Enabled
	if err != nil || !switched && maps.Equal(found, original.Links) {
		return step, err
	}
	step.Message = "is not installed as it was"
	step.Apply = func(ctx context.Context) error {
		// Only systemd knows the units that the [Install] section names under Also.
		if switched {
			if err := k.set(ctx, name, original.Enabled); err != nil {
				return err
			}
		}
		return errors.Join(k.setLinks(name, original.Links), k.Systemd.Reload(ctx))
	}
	return step, nil
}

func (k Enabled) set(ctx context.Context, name string, enabled bool) error {
	if enabled {
		return k.Systemd.call(ctx, func(ctx context.Context, conn *connection) error {
			_, _, err := conn.EnableUnitFilesContext(ctx, []string{name}, false, false)
			return err
		})
	}
	return k.keepingUnitFile(name, func() error {
		return k.Systemd.call(ctx, func(ctx context.Context, conn *connection) error {
			_, err := conn.DisableUnitFilesContext(ctx, []string{name}, false)
			return err
		})
	})
}
