package watchcache

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
)

const (
	// nodeStream is the stream of Nodes, the only input that label selectors depend on.
	nodeStream = 0
	// trimInterval is how often the history is trimmed while nothing is committed.
	trimInterval = 2 * time.Second
)

var (
	openWatches = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "nodeconfig_open_watches", Help: "Watches on NodeConfigs that this replica serves.",
	})
	historySize = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "nodeconfig_watch_history_bytes", Help: "Estimated memory of the changes that this replica keeps for watches to resume from.",
	})
	registerMetrics = sync.OnceFunc(func() { legacyregistry.MustRegister(openWatches, historySize) })
)

// Source is what feeds the cache.
type Source interface {
	// Synced returns an error until every stream has been committed once.
	Synced() error
	// CatchUp returns once every write that kube-apiserver has acknowledged is committed.
	CatchUp(ctx context.Context) error
	// CatchUpOnNode is CatchUp for the inputs of one node.
	CatchUpOnNode(ctx context.Context, name string) error
}

// Cache holds every node's current Object and the recent changes. It is safe for concurrent use.
type Cache struct {
	source  Source
	streams int
	// catchingUp counts the watches on one node that wait for kube-apiserver's current state.
	catchingUp atomic.Int64

	// mu guards the fields below. It is never held while rendering or sending.
	mu      sync.RWMutex
	vector  vector
	entries map[string]*entry
	names   []string // of entries, sorted
	history history
	// watchers are by the node that they watch, or under "" if that can be any.
	watchers map[string]map[*watcher]struct{}
	// committed is closed and replaced by each commit.
	committed chan struct{}
}

// New returns an empty cache. Stream 0 must be that of Nodes. unversioned is as in Update.
func New(source Source, streams int, unversioned []string) *Cache {
	registerMetrics()
	c := &Cache{
		source: source, streams: streams, vector: vector{offsets: make([]offset, streams), epoch: epochOf(unversioned)},
		entries: map[string]*entry{}, watchers: map[string]map[*watcher]struct{}{}, committed: make(chan struct{}),
	}
	c.history.reset(c.vector)
	return c
}

// Run keeps the history within its bounds until ctx ends.
func (c *Cache) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.history.remeasure()
		c.history.trim(time.Now())
		historySize.Set(float64(c.history.bytes))
	}, trimInterval)
}

// entry is an Object with its resourceVersion. It is never changed.
type entry struct {
	*rendering.Object
	// committedAt is the version of the input that made the Object, without the digest.
	committedAt version
	// previous is the version of the Object before it, if that was known at the commit.
	previous *version
}

// object allows for a nil entry.
func (e *entry) object() *rendering.Object {
	if e == nil {
		return nil
	}
	return e.Object
}

// version returns the entry's resourceVersion, which stays the same for as long as the content does. It renders.
func (e *entry) version() version {
	if e.previous != nil && e.previous.digest == e.Digest() {
		return *e.previous
	}
	v := e.committedAt
	v.digest = e.Digest()
	return v
}

// nodeConfigAt returns the NodeConfig for an event with that version. It renders.
func (e *entry) nodeConfigAt(v version) *nodeconfigv1alpha1.NodeConfig {
	v.digest = e.Digest()
	return e.NodeConfig(v.String())
}

// Update is one event or one list of one stream, with its effects.
type Update struct {
	Stream int
	// ResourceVersion is kube-apiserver's. It is 0 if only unversioned inputs changed.
	ResourceVersion uint64
	// Listed is true for a list. Events before it may have been missed.
	Listed bool
	// Removed and Added are the resourceVersions of the objects that left and entered the stream.
	Removed, Added []uint64

	// Objects has the nodes that the update concerns, with nil for those that do not exist.
	Objects map[string]*rendering.Object
	// Global is true if it concerns every node, even those not in Objects.
	Global bool
	// Unversioned names the inputs that belong to no stream. It is read if Global is
	// set. A watch cannot resume across a change of them.
	Unversioned []string
}

// Commit makes the update visible all at once, and queues it for the watchers.
func (c *Cache) Commit(u Update) {
	c.mu.Lock()
	defer c.mu.Unlock()
	from := c.vector
	c.vector = from.after(u)
	b := &batch{stream: u.Stream, vector: c.vector, global: u.Global, at: time.Now()}
	for _, name := range slices.Sorted(maps.Keys(u.Objects)) {
		b.changes = append(b.changes, change{name: name, before: c.entries[name]})
	}
	b.stamp(from)
	for i := range b.changes {
		change := &b.changes[i]
		change.after = successor(change.before, u.Objects[change.name], change.version)
		c.store(change.name, change.after)
	}
	switch {
	case u.Listed || u.ResourceVersion == 0 || c.vector.epoch != from.epoch:
		c.history.reset(c.vector)
	case len(b.changes) > 0 || b.global:
		c.history.add(b)
	}
	historySize.Set(float64(c.history.bytes))
	c.broadcast(b)
	close(c.committed)
	c.committed = make(chan struct{})
}

// after returns the vector that the update leads to.
func (v vector) after(u Update) vector {
	next := v.offsets[u.Stream]
	if u.ResourceVersion != 0 {
		next.resourceVersion, next.listed = u.ResourceVersion, u.Listed
	}
	for _, removed := range u.Removed {
		next.sum -= weight(removed)
	}
	for _, added := range u.Added {
		next.sum += weight(added)
	}
	v = v.with(u.Stream, next)
	if u.Global {
		v.epoch = epochOf(u.Unversioned)
	}
	return v
}

// successor returns the entry for o, which replaces before. Either may be nil.
func successor(before *entry, o *rendering.Object, committedAt version) *entry {
	switch o {
	case nil:
		return nil
	case before.object():
		return before
	}
	e := &entry{Object: o, committedAt: committedAt}
	// If before has not been rendered, no client has its version, so it need not be kept.
	if before != nil && before.Rendered() {
		e.previous = new(before.version())
	}
	return e
}

func (c *Cache) store(name string, e *entry) {
	i, known := slices.BinarySearch(c.names, name)
	switch {
	case e != nil && !known:
		c.entries[name], c.names = e, slices.Insert(c.names, i, name)
	case e != nil:
		c.entries[name] = e
	case known:
		delete(c.entries, name)
		c.names = slices.Delete(c.names, i, i+1)
	}
}

// LongestName returns the length of the longest name of a node.
func (c *Cache) LongestName() (length int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, name := range c.names {
		length = max(length, len(name))
	}
	return length
}

// Objects returns every node's current Object, sorted by name.
func (c *Cache) Objects() []*rendering.Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	objects := make([]*rendering.Object, len(c.names))
	for i, name := range c.names {
		objects[i] = c.entries[name].Object
	}
	return objects
}
