package heartbeats

import (
	"maps"
	"slices"
	"sync"
	"time"

	"nodeconfig.dev/nodeconfig/internal/liveness"
)

// notes say when the next heartbeat is due from each agent that this replica has heard lately.
type notes struct {
	mu  sync.RWMutex
	due map[liveness.Agent]time.Time
}

func (n *notes) set(agent liveness.Agent, due time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.due == nil {
		n.due = map[liveness.Agent]time.Time{}
	}
	n.due[agent] = due
}

func (n *notes) get(agent liveness.Agent) (due time.Time, heard bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	due, heard = n.due[agent]
	return due, heard
}

func (n *notes) agents() []liveness.Agent {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Keys(n.due))
}

// keep drops the notes that fail the test, and returns how many are left.
func (n *notes) keep(test func(due time.Time) bool) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.due, func(_ liveness.Agent, due time.Time) bool { return !test(due) })
	return len(n.due)
}
