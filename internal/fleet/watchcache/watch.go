package watchcache

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/util/flowcontrol"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	// bookmarkInterval keeps a quiet watcher's version within the history.
	bookmarkInterval = time.Minute
	// lastBookmarkLead is how long before its timeout a watch gets a last bookmark.
	lastBookmarkLead = 2 * time.Second

	// A watcher is dropped when one event takes stallTimeout, or when it is behind
	// by more than minBacklog changes plus backlogPerNode for each node that it can
	// see. It then resumes like any other.
	stallTimeout   = 30 * time.Second
	minBacklog     = 1024
	backlogPerNode = 4

	// maxOwnCatchUps is fewer than the seats that the agents' priority level always has.
	maxOwnCatchUps = 16
)

// Start says where a watch begins.
type Start struct {
	ResourceVersion string
	// InitialEvents asks for the current objects first.
	InitialEvents bool
	Bookmarks     bool
}

// watcher is one watch. The cache queues changes for it and never waits for it. It
// has a goroutine only while it has work, because thousands of idle stacks add up.
type watcher struct {
	cache  *Cache
	filter Selection
	start  Start
	events chan watch.Event
	// ctx ends with the watch.
	ctx      context.Context
	stop     context.CancelFunc
	bookmark *time.Timer

	// mu guards the fields below. The queue shares its changes with the history.
	mu          sync.Mutex
	queue       [][]change
	backlog     int
	bookmarkDue bool
	// working is true while a goroutine sends events, and for good once the watch has ended.
	working bool
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }
func (w *watcher) Stop()                          { w.stop() }

// Watch returns the changes to the selected NodeConfigs, until ctx ends.
func (c *Cache) Watch(ctx context.Context, selection Selection, start Start) (watch.Interface, error) {
	from, err := c.waitToStart(ctx, start.ResourceVersion, selection.Name)
	var status *apierrors.StatusError
	if errors.As(err, &status) && !apierrors.IsServiceUnavailable(err) {
		return failedWatch(ctx, status), nil
	}
	if err != nil {
		return nil, err
	}
	w := &watcher{cache: c, filter: selection, start: start, events: make(chan watch.Event), working: true}

	// Taking the snapshot and registering are one step, so nothing falls between them.
	c.mu.Lock()
	defer c.mu.Unlock()
	var initial []*entry
	if start.InitialEvents {
		initial = c.selected(w.filter, nil, "")
	} else if from.to.offsets != nil {
		var ok bool
		w.queue, ok = c.history.replay(from, w.filter)
		if !ok {
			return failedWatch(ctx, expired("the resourceVersion")), nil
		}
	}
	if c.watchers[w.filter.Name] == nil {
		c.watchers[w.filter.Name] = map[*watcher]struct{}{}
	}
	c.watchers[w.filter.Name][w] = struct{}{}
	w.ctx, w.stop = context.WithCancel(ctx)
	go w.begin(initial, c.vector)
	return w, nil
}

// waitToStart is waitUntilFresh for a watch. Catching up on one node takes two reads,
// so when many watches start together, as when all agents connect, they share lists instead.
func (c *Cache) waitToStart(ctx context.Context, resourceVersion, name string) (version, error) {
	if resourceVersion == "" && name != "" {
		defer c.catchingUp.Add(-1)
		if c.catchingUp.Add(1) > maxOwnCatchUps {
			// Otherwise no more watches could share a list than their priority level has seats.
			flowcontrol.WatchInitialized(ctx)
			name = ""
		}
	}
	return c.waitUntilFresh(ctx, resourceVersion, name)
}

// failedWatch delivers the error as an event, which is where clients look for it.
func failedWatch(ctx context.Context, err *apierrors.StatusError) watch.Interface {
	flowcontrol.WatchInitialized(ctx)
	events := make(chan watch.Event, 1)
	events <- watch.Event{Type: watch.Error, Object: &err.ErrStatus}
	close(events)
	return watch.NewProxyWatcher(events)
}

// broadcast queues a batch for the watchers that it may concern. The caller holds mu.
func (c *Cache) broadcast(b *batch) {
	for i := range b.changes {
		if name := b.changes[i].name; name != "" {
			for w := range c.watchers[name] {
				w.enqueue(b.changes[i:i+1], minBacklog)
			}
		}
	}
	if len(b.changes) > 0 {
		for w := range c.watchers[""] {
			w.enqueue(b.changes, minBacklog+backlogPerNode*len(c.names))
		}
	}
}

func (w *watcher) enqueue(changes []change, limit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.backlog > limit {
		w.stop() // the backlog stays over the limit, so nothing follows the gap
		return
	}
	w.queue, w.backlog = append(w.queue, changes), w.backlog+len(changes)
	w.wake()
}

// wake must be called with mu held.
func (w *watcher) wake() {
	if !w.working {
		w.working = true
		go w.work()
	}
}

func (w *watcher) begin(initial []*entry, at vector) {
	openWatches.Inc()
	if !w.sendInitial(initial, at) {
		w.stop()
	}
	flowcontrol.WatchInitialized(w.ctx) // gives up the request's seat in priority and fairness
	w.bookmark = time.AfterFunc(untilBookmark(w.ctx), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.bookmarkDue = w.start.Bookmarks
		w.wake()
	})
	context.AfterFunc(w.ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.wake()
	})
	w.work()
}

// work sends what is queued, and ends the watch if its time has come.
func (w *watcher) work() {
	for ok := true; ok; {
		w.mu.Lock()
		switch {
		case w.ctx.Err() != nil:
			w.queue, ok = nil, false
			w.mu.Unlock()
		case len(w.queue) > 0:
			changes := w.queue[0]
			w.queue[0], w.queue, w.backlog = nil, w.queue[1:], max(0, w.backlog-len(changes))
			w.mu.Unlock()
			ok = w.sendChanges(changes)
		case w.bookmarkDue:
			w.bookmarkDue = false
			w.mu.Unlock()
			w.bookmark.Reset(untilBookmark(w.ctx))
			ok = w.sendBookmark()
		default:
			w.queue, w.working = nil, false
			w.mu.Unlock()
			return
		}
	}
	w.end()
}

func (w *watcher) end() {
	w.stop()
	w.bookmark.Stop()
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	delete(w.cache.watchers[w.filter.Name], w)
	if len(w.cache.watchers[w.filter.Name]) == 0 {
		delete(w.cache.watchers, w.filter.Name)
	}
	close(w.events)
	openWatches.Dec()
}

func untilBookmark(ctx context.Context) time.Duration {
	interval := wait.Jitter(bookmarkInterval, 0.2)
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		return min(interval, max(left-lastBookmarkLead, lastBookmarkLead/2))
	}
	return interval
}

func (w *watcher) sendInitial(objects []*entry, at vector) bool {
	for i, o := range objects {
		if !o.Rendered() {
			// Waiting for renderings must not keep other requests out of their priority level.
			flowcontrol.WatchInitialized(w.ctx)
		}
		// A client that is cut off here lacks objects that no later change would bring.
		// So all but the last have a version that makes the client list again.
		v := version{from: vector{offsets: make([]offset, len(at.offsets)), epoch: ^at.epoch}, to: at}
		if i == len(objects)-1 {
			v.from = at
		}
		if !w.send(watch.Added, o.nodeConfigAt(v)) {
			return false
		}
	}
	if !w.start.InitialEvents || !w.start.Bookmarks {
		return true
	}
	end := bookmarkAt(at)
	end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	return w.send(watch.Bookmark, end)
}

func bookmarkAt(at vector) *nodeconfigv1alpha1.NodeConfig {
	return &nodeconfigv1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{ResourceVersion: versionAt(at).String()}}
}

// sendBookmark sends a bookmark for the current vector, unless changes are
// queued: their events give the client a newer version anyway.
func (w *watcher) sendBookmark() bool {
	w.cache.mu.RLock()
	at := w.cache.vector
	w.cache.mu.RUnlock()
	w.mu.Lock()
	idle := len(w.queue) == 0
	w.mu.Unlock()
	return !idle || w.send(watch.Bookmark, bookmarkAt(at))
}

func (w *watcher) sendChanges(changes []change) bool {
	for _, c := range changes {
		for _, event := range w.filter.events(c) {
			if !w.send(event.Type, event.Object) {
				return false
			}
		}
	}
	return true
}

func (w *watcher) send(kind watch.EventType, obj runtime.Object) bool {
	if w.ctx.Err() != nil {
		return false
	}
	select {
	case w.events <- watch.Event{Type: kind, Object: obj}:
		return true
	case <-time.After(stallTimeout):
	case <-w.ctx.Done():
	}
	return false
}
