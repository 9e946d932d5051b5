package unit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// ErrNoSystemd is the error of every call on a node that does not run systemd.
var ErrNoSystemd = errors.New("systemd is not running")

// Systemd is the service manager of one root. It is safe for concurrent use.
type Systemd struct {
	Root string
	// Timeout bounds each call, with the job that it starts.
	Timeout time.Duration

	// mu guards conn, which is nil before the first call.
	mu   sync.Mutex
	conn *connection
}

// Running reports whether the root was booted with systemd.
func (s *Systemd) Running() bool {
	_, err := os.Stat(filepath.Join(s.Root, "run", "systemd", "system"))
	return err == nil
}

// call passes do a connection. It reconnects after systemd has been restarted.
func (s *Systemd) call(ctx context.Context, do func(context.Context, *connection) error) error {
	conn, err := s.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	err = do(ctx, conn)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("systemd has not finished after %s", s.Timeout)
	}
	return err
}

func (s *Systemd) connect() (*connection, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
	if !s.Running() {
		return nil, ErrNoSystemd
	}
	conn, err := dial(filepath.Join(s.Root, "run", "systemd", "private"), s.Timeout)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to systemd, which needs root and the host's PID namespace: %w", err)
	}
	s.conn = conn
	return conn, nil
}

// Status is what systemd knows about a unit.
type Status struct {
	// ID is the unit's own name, which differs from an alias.
	ID string
	// Exists is false for a unit that has no file.
	Exists bool
	// Active is active, inactive, failed or a state between them.
	Active string
	// Starting is set if the unit has a job that will start it.
	Starting bool
}

// running also covers a unit that is about to run, as many are while the node boots.
func (s Status) running() bool {
	return s.Starting || s.Active == "active" || s.Active == "reloading" || s.Active == "refreshing" || s.Active == "activating"
}

// Status returns the state of a unit.
func (s *Systemd) Status(ctx context.Context, name string) (status Status, err error) {
	err = s.call(ctx, func(ctx context.Context, conn *connection) error {
		units, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return err
		}
		if len(units) != 1 {
			return errors.New("systemd does not take this for the name of a unit; a template needs an instance")
		}
		unit := units[0]
		status = Status{ID: unit.Name, Exists: unit.LoadState != "not-found", Active: unit.ActiveState, Starting: unit.JobType == "start" || unit.JobType == "restart"}
		return nil
	})
	return status, err
}

// The states of a unit's file that have a meaning here. systemd has more, such as static.
const (
	fileEnabled = "enabled"
	fileAlias   = "alias"
	fileMasked  = "masked"
	fileMissing = "missing"
)

// fileState makes systemd look at the disk. A unit's own property is cached until a reload.
func (s *Systemd) fileState(ctx context.Context, name string) (state string, err error) {
	err = s.call(ctx, func(ctx context.Context, conn *connection) error {
		return conn.manager.CallWithContext(ctx, "org.freedesktop.systemd1.Manager.GetUnitFileState", 0, name).Store(&state)
	})
	if refusal, ok := errors.AsType[dbus.Error](err); ok && slices.Contains(noFileErrors, refusal.Name) {
		return fileMissing, nil
	}
	return state, err
}

var noFileErrors = []string{"org.freedesktop.DBus.Error.FileNotFound", "org.freedesktop.systemd1.NoSuchUnit"}

func (s *Systemd) resetFailed(ctx context.Context, name string) error {
	return s.call(ctx, func(ctx context.Context, conn *connection) error { return conn.ResetFailedUnitContext(ctx, name) })
}

// Reload makes systemd read its unit files again.
func (s *Systemd) Reload(ctx context.Context) error {
	return s.call(ctx, func(ctx context.Context, conn *connection) error { return conn.ReloadContext(ctx) })
}

// jobMethod is one of the methods of systemd.Conn that queue a job.
type jobMethod func(conn *systemd.Conn, ctx context.Context, name, mode string, result chan<- string) (int, error)

// run queues a job and waits for it, except during a boot: units such as the kubelet
// are ordered after the agent, so their jobs cannot finish before it is ready.
func (s *Systemd) run(ctx context.Context, method jobMethod, name string, booting bool) error {
	return s.call(ctx, func(ctx context.Context, conn *connection) error {
		// This also resets the count of starts, which a bad config may have used up.
		_ = conn.ResetFailedUnitContext(ctx, name)
		result := make(chan string, 1)
		if _, err := method(conn.Conn, ctx, name, "replace", result); err != nil || booting {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case outcome := <-result:
			if outcome != "done" {
				return fmt.Errorf("the job ended with the result %q; see journalctl -u %s on the node", outcome, name)
			}
			return nil
		}
	})
}
