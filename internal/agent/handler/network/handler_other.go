//go:build !linux

package network

import (
	"fmt"
	"runtime"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// New fails, because netlink exists only on Linux.
func New(*state.Dir, *engine.Owners) (handler.Handler, error) {
	return nil, fmt.Errorf("the network handler needs Linux, and this is %s; use the command handler here", runtime.GOOS)
}
