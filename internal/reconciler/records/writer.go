package records

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/history"
)

const (
	tickInterval  = 250 * time.Millisecond
	retryInterval = 5 * time.Second
	// lastWriteTimeout limits the write at the end of a term.
	lastWriteTimeout = 2 * time.Second
)

var (
	errBacklog     = errors.New("too many changes are waiting, so they are dropped and will show as gaps")
	errOtherWriter = errors.New("another leader has written the next HistoryRecord")
)

// View is what a Writer needs from the view of the fleet.
type View interface {
	// CatchUp returns once every acknowledged write has been passed to Notice.
	CatchUp(ctx context.Context) error
	Objects() []*rendering.Object
}

// Options configure a Writer.
type Options struct {
	Limits history.Limits
	// Changing reports whether more nodes of a component are about to change.
	Changing func(component string) bool
	// Stored is called after records have been written or pruned.
	Stored func()
}

// Writer keeps the history for one term.
type Writer struct {
	client  Client
	view    View
	options Options
	inbox   inbox
	// notInstalled is true while the CRD or the right to read it is missing.
	notInstalled atomic.Bool

	// mu guards recorder against Revisions. Only Run changes it. It is nil until loaded.
	mu       sync.Mutex
	recorder *history.Recorder

	// unsent are the records that have been made but not stored.
	unsent   []*statev1alpha1.HistoryRecord
	pruneDue bool
	// lastError keeps a lasting failure from filling the log.
	lastError string
}

// NewWriter returns a Writer, which needs Notice for every change of the view.
func NewWriter(client Client, view View, options Options) *Writer {
	return &Writer{client: client, view: view, options: options, inbox: inbox{ready: make(chan struct{}, 1)}}
}

// Notice takes the nodes that have changed, with nil for those that are gone. It does not block.
func (w *Writer) Notice(objects map[string]*rendering.Object) { w.inbox.put(objects) }

// Installed reports false if the cluster has no HistoryRecords that the server may read.
func (w *Writer) Installed() bool { return !w.notInstalled.Load() }

// Revisions returns the revisions that the history needs. It reports false if that is
// not known at this moment, and does not wait.
func (w *Writer) Revisions() (sets.Set[string], bool) {
	if !w.inbox.settled() || !w.mu.TryLock() {
		return nil, false
	}
	defer w.mu.Unlock()
	if w.recorder == nil {
		return nil, false
	}
	return w.recorder.Revisions(), true
}

func (w *Writer) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// Run records until ctx ends. After an error that leaves its state in doubt, it
// starts again from the stored records, as a new leader would.
func (w *Writer) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := w.load(ctx)
		if err == nil {
			err = w.record(ctx)
			if ctx.Err() != nil {
				w.finish(ctx)
			}
		}
		w.logError(ctx, err)
		w.inbox.close()
		w.locked(func() { w.recorder, w.unsent = nil, nil })
	}, retryInterval)
}

func (w *Writer) logError(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil || err.Error() == w.lastError {
		return
	}
	w.lastError = err.Error()
	klog.FromContext(ctx).Error(err, "The history cannot be written, will retry; rollouts are not affected")
}

func (w *Writer) load(ctx context.Context) error {
	if err := w.view.CatchUp(ctx); err != nil {
		return err
	}
	// Events collect while the records are read.
	exists, started := w.inbox.reset(w.view.Objects), time.Now()
	recorder := history.NewRecorder(w.options.Limits)
	err := w.each(ctx, func(record *statev1alpha1.HistoryRecord) (bool, error) {
		if err := recorder.Load(record); err != nil {
			klog.FromContext(ctx).Error(err, "Skipping a HistoryRecord that cannot be decoded", "name", record.Name)
		}
		return true, nil
	})
	w.notInstalled.Store(apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
	if err != nil {
		return err
	}
	recorder.Resume(func(node string) bool { return exists[node] }, started)
	w.locked(func() { w.recorder = recorder })
	return nil
}

func (w *Writer) record(ctx context.Context) error {
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	var retryAt time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-w.inbox.ready:
			if err := w.observe(ctx); err != nil {
				return err
			}
		case <-ticker.C:
			if time.Now().Before(retryAt) {
				continue
			}
			switch err := w.write(ctx); {
			case err == nil:
			case errors.Is(err, errOtherWriter), errors.Is(err, errBacklog), apierrors.IsNotFound(err):
				return err
			case w.recorder.Pending() > maxBacklog:
				return errors.Join(err, errBacklog)
			default:
				w.logError(ctx, err)
				retryAt = time.Now().Add(retryInterval)
			}
		}
	}
}

// observe passes the waiting events to the recorder. It may have to render.
func (w *Writer) observe(ctx context.Context) error {
	events, complete := w.inbox.take()
	if !complete {
		return errBacklog
	}
	for _, e := range events {
		if ctx.Err() != nil {
			w.inbox.close() // the rest is dropped, so nothing later may be taken
			return nil
		}
		node := nodeOf(e.object)
		w.locked(func() { w.recorder.Observe(e.name, node, e.at) })
		w.inbox.done(e)
	}
	return nil
}

func nodeOf(o *rendering.Object) *history.Node {
	if o == nil {
		return nil
	}
	node := &history.Node{UID: o.NodeUID, Created: o.Created.Unix()}
	if o.Report != nil {
		node.Report, node.Served = &o.Report.Spec, o.State().Served
	}
	return node
}

// write stores the pending changes if they are due, and then prunes.
func (w *Writer) write(ctx context.Context) error {
	if now := time.Now(); len(w.unsent) == 0 && w.recorder.Due(now, w.options.Changing) {
		// The records say that they have everything up to now.
		if err := w.catchUp(ctx); err != nil {
			return err
		}
		w.locked(func() { w.unsent = w.recorder.Take(now, true) })
	}
	if len(w.unsent) == 0 && !w.pruneDue {
		return nil
	}
	if err := w.send(ctx); err != nil {
		return err
	}
	if w.pruneDue {
		if err := w.prune(ctx); err != nil {
			return err
		}
	}
	w.pruneDue, w.lastError = false, ""
	w.options.Stored()
	return nil
}

func (w *Writer) catchUp(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := w.view.CatchUp(limited); err != nil {
		return err
	}
	return errors.Join(w.observe(ctx), ctx.Err())
}

// finish stores what the next leader could not derive. Anything else is left to it.
func (w *Writer) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWriteTimeout)
	defer cancel()
	if w.recorder.Perishable() {
		w.locked(func() { w.unsent = append(w.unsent, w.recorder.Take(time.Now(), false)...) })
	}
	w.logError(ctx, w.send(ctx))
}
