package unit

import (
	"context"
	"fmt"

	systemd "github.com/coreos/go-systemd/v22/dbus"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

// Jobs starts, stops, restarts and reloads units for one transaction, each at most once.
type Jobs struct {
	Systemd *Systemd
	// Booting is set while the agent restores the last good config at its start.
	Booting bool
	// Named has the units that the config restarts or reloads. Any other may be gone.
	Named map[string]bool
	// settled has the units that have just been started, or must stay stopped.
	settled map[string]bool
}

func (j *Jobs) settle(name string) {
	if j.settled == nil {
		j.settled = map[string]bool{}
	}
	j.settled[name] = true
}

func (j *Jobs) start(ctx context.Context, name string) error {
	j.settle(name)
	return j.Systemd.run(ctx, (*systemd.Conn).StartUnitContext, name, j.Booting)
}

func (j *Jobs) stop(ctx context.Context, name string) error {
	return j.Systemd.run(ctx, (*systemd.Conn).StopUnitContext, name, j.Booting)
}

// Plan notes whether the unit of a restart or a reload is active.
func (j *Jobs) Plan(ctx context.Context, action engine.Action) (engine.Action, error) {
	status, err := j.Systemd.Status(ctx, action.Args[0])
	action.WasActive = status.running()
	return action, err
}

// Run restarts or reloads a unit. It leaves one that someone has stopped, which reads
// its files when it starts, but brings back one that has failed or that a change has ended.
func (j *Jobs) Run(ctx context.Context, action engine.Action) error {
	name := action.Args[0]
	status, err := j.Systemd.Status(ctx, name)
	switch {
	case err != nil || j.settled[name] || status.Active == "inactive" && status.Starting:
		return err
	case !status.Exists && j.Named[name]:
		return errNoUnit
	case !status.Exists:
		return nil
	case status.Active == "active" && action.Verb == engine.Reload:
		return j.Systemd.run(ctx, (*systemd.Conn).ReloadUnitContext, name, j.Booting)
	case status.Active == "inactive" && !action.WasActive:
		return nil
	}
	return j.Systemd.run(ctx, (*systemd.Conn).RestartUnitContext, name, j.Booting)
}

// CheckActive returns an error unless the unit is active.
func (s *Systemd) CheckActive(ctx context.Context, name string) error {
	status, err := s.Status(ctx, name)
	if err == nil && status.Active != "active" && status.Active != "reloading" {
		return fmt.Errorf("%s is %s", name, status.Active)
	}
	return err
}
