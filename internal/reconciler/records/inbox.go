package records

import (
	"sync"
	"time"

	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
)

// maxBacklog bounds the events, and the changes, that wait while nothing can be written.
const maxBacklog = 100_000

// event is one version of a node. object is nil for a deletion.
type event struct {
	name   string
	object *rendering.Object
	at     time.Time
}

// inbox takes the view's events without blocking it. Polling the view instead would
// miss a failure that is rolled back at once.
type inbox struct {
	// ready has a token while there may be events.
	ready chan struct{}

	mu     sync.Mutex
	open   bool
	events []event
	// unfinished counts the events with a report that have not been marked done.
	unfinished int
}

// reset starts over with the nodes that snapshot returns, and returns their names.
// No older event can follow, because the view calls put after each change.
func (in *inbox) reset(snapshot func() []*rendering.Object) map[string]bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.open, in.events, in.unfinished = true, nil, 0
	names, now := map[string]bool{}, time.Now()
	for _, o := range snapshot() {
		names[o.Name()] = true
		in.add(event{o.Name(), o, now})
	}
	return names
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.open, in.events = false, nil
}

func (in *inbox) put(objects map[string]*rendering.Object) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.events) > maxBacklog {
		in.open, in.events = false, nil
	}
	if !in.open {
		return
	}
	now := time.Now()
	for name, o := range objects {
		in.add(event{name, o, now})
	}
}

func (in *inbox) add(e event) {
	in.events = append(in.events, e)
	if e.hasReport() {
		in.unfinished++
	}
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

func (e event) hasReport() bool { return e.object != nil && e.object.Report != nil }

// take reports false if events have been dropped.
func (in *inbox) take() ([]event, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	events := in.events
	in.events = nil
	return events, in.open
}

func (in *inbox) done(e event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if e.hasReport() {
		in.unfinished--
	}
}

// settled reports whether every report so far has been processed.
func (in *inbox) settled() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.open && in.unfinished == 0
}
