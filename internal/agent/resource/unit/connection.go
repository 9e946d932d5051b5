package unit

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// connection leads to systemd's own socket. That needs no message bus, which a config
// might break or restart.
type connection struct {
	*systemd.Conn
	// manager is for the methods that Conn lacks.
	manager dbus.BusObject
}

func dial(socket string, timeout time.Duration) (*connection, error) {
	// The library sets no limit on connecting. The end of this context closes the sockets.
	ctx, abort := context.WithCancel(context.Background())
	limit := time.AfterFunc(timeout, abort)

	result := &connection{}
	conn, err := systemd.NewConnection(func() (*dbus.Conn, error) {
		bus, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(socket), dbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		if err := bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
			return nil, errors.Join(err, bus.Close())
		}
		if result.manager == nil {
			result.manager = bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1")
		}
		return bus, nil
	})
	if !limit.Stop() {
		return nil, context.DeadlineExceeded
	}
	result.Conn = conn
	return result, err
}
