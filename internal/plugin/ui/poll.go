package ui

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
)

const (
	// holdTime is how long a request waits for a change. The page takes a longer silence for a lost connection.
	holdTime = 5 * time.Second
	// batchTime is how long changes are collected, so that a busy cluster does not cost a whole core.
	batchTime = 200 * time.Millisecond
)

// worlds gives all requests the same World until the cluster changes.
type worlds struct {
	cluster *live.Cluster
	session view.Session

	// mu guards the fields below.
	mu      sync.Mutex
	latest  *view.World
	built   time.Time
	changed <-chan struct{}
}

// current returns the world, and a channel that is closed once it is out of date.
func (w *worlds) current() (*view.World, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	select {
	case <-w.changed:
	default:
		if time.Since(w.built) < holdTime { // Time alone changes some things, such as a window.
			return w.latest, w.changed
		}
	}
	state, changed := w.cluster.State()
	w.built, w.changed = time.Now(), changed
	w.latest = view.NewWorld(state, w.session, w.built)
	return w.latest, changed
}

// serve answers with a view's data. If the request has the ETag of the current data, it
// first waits for other data. So a page gets each change as soon as it has drawn the last.
func (w *worlds) serve(build builder) http.HandlerFunc {
	return func(response http.ResponseWriter, r *http.Request) {
		hold, cancel := context.WithTimeout(r.Context(), holdTime)
		defer cancel()
		for {
			world, changed := w.current()
			body, err := json.Marshal(build(r, world, w.cluster))
			if err != nil {
				http.Error(response, err.Error(), http.StatusInternalServerError)
				return
			}
			tag := fmt.Sprintf(`"%x"`, sha256.Sum256(body))
			response.Header().Set("ETag", tag)
			if tag != r.Header.Get("If-None-Match") {
				response.Header().Set("Content-Type", "application/json")
				_, _ = response.Write(body)
				return
			}
			if !awaitBatch(hold, changed) {
				response.WriteHeader(http.StatusNotModified)
				return
			}
		}
	}
}

// awaitBatch waits for a change and for those that follow it closely. It reports false if ctx ends first.
func awaitBatch(ctx context.Context, changed <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-changed:
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(batchTime):
		return true
	}
}
