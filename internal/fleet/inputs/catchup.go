package inputs

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// catchUpTimeout bounds the wait for kube-apiserver, and for the streams to deliver what it has.
const catchUpTimeout = 20 * time.Second

// CatchUp returns once the sink has every Node, release and report that
// kube-apiserver had acknowledged when it was called.
func (in *Inputs) CatchUp(ctx context.Context) error {
	var runs []*sharedRun
	for _, s := range in.streams[:firstPodStream] {
		runs = append(runs, s.catchUp())
	}
	for _, run := range runs {
		if err := run.wait(ctx); err != nil {
			return err
		}
	}
	return nil
}

// CatchUpOnNode is CatchUp for the inputs of one node.
func (in *Inputs) CatchUpOnNode(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	releases := in.streams[releaseStream].catchUp()
	uid, err := in.NodeUID(ctx, name)
	if uid != "" && err == nil {
		err = in.CatchUpOnReport(ctx, uid)
	}
	if err != nil {
		return err
	}
	return releases.wait(ctx)
}

// NodeUID catches up on one Node, and returns its UID, or "" if there is no such Node.
func (in *Inputs) NodeUID(ctx context.Context, name string) (types.UID, error) {
	return in.catchUpOnObject(ctx, in.streams[nodeStream], name)
}

// CatchUpOnReport catches up on the report of one Node.
func (in *Inputs) CatchUpOnReport(ctx context.Context, node types.UID) error {
	_, err := in.catchUpOnObject(ctx, in.streams[reportStream], string(node))
	return err
}

// AwaitReport returns once the sink has the report write with this resourceVersion.
func (in *Inputs) AwaitReport(ctx context.Context, resourceVersion string) error {
	return in.streams[reportStream].awaitVersion(ctx, resourceVersion)
}

// AwaitRelease returns once the sink has the release write with this resourceVersion.
func (in *Inputs) AwaitRelease(ctx context.Context, resourceVersion string) error {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	return in.streams[releaseStream].awaitVersion(ctx, resourceVersion)
}

func (in *Inputs) catchUpOnObject(ctx context.Context, s *stream, name string) (types.UID, error) {
	s.mu.Lock()
	before := s.objects[name]
	s.mu.Unlock()
	if err := in.clients.NodeRequests.Acquire(ctx, 1); err != nil {
		return "", err
	}
	obj, err := s.metadata.Get(ctx, name, metav1.GetOptions{})
	in.clients.NodeRequests.Release(1)
	if apierrors.IsNotFound(err) {
		return "", s.await(ctx, func() bool { return before == 0 || s.objects[name] != before })
	}
	if err != nil {
		return "", err
	}
	return obj.UID, s.awaitVersion(ctx, obj.ResourceVersion)
}

func (s *stream) awaitVersion(ctx context.Context, resourceVersion string) error {
	version, err := parseResourceVersion(resourceVersion)
	if err != nil {
		return err
	}
	return s.await(ctx, func() bool { return s.delivered >= version })
}

// catchUp returns a run that ends once the stream has delivered every write that kube-apiserver
// had acknowledged at the call. A quiet stream never gets to the resourceVersion
// of a list, so this waits for the list's objects instead.
func (s *stream) catchUp() *sharedRun {
	return s.catchUps.join(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), catchUpTimeout)
		defer cancel()
		list, err := s.metadata.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		listed, err := parseResourceVersion(list.ResourceVersion)
		if err != nil {
			return err
		}
		var newest uint64
		exists := make(map[string]bool, len(list.Items))
		for i := range list.Items {
			version, err := parseResourceVersion(list.Items[i].ResourceVersion)
			if err != nil {
				return err
			}
			newest, exists[list.Items[i].Name] = max(newest, version), true
		}
		return s.await(ctx, func() bool {
			if s.delivered >= listed || s.delivered < newest {
				return s.delivered >= listed
			}
			for name := range s.objects {
				if !exists[name] {
					return false // its deletion is still to come
				}
			}
			return true
		})
	})
}

// sharedRuns lets many callers share one run of a function. Each gets a run that
// began after its call, whereas singleflight would hand out one that began before.
type sharedRuns struct {
	mu      sync.Mutex
	running bool
	next    *sharedRun
}

type sharedRun struct {
	done chan struct{}
	err  error
}

func (r *sharedRuns) join(run func() error) *sharedRun {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = &sharedRun{done: make(chan struct{})}
	}
	if !r.running {
		r.running = true
		go r.runWhileWanted(run)
	}
	return r.next
}

func (r *sharedRun) wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *sharedRuns) runWhileWanted(run func() error) {
	for {
		r.mu.Lock()
		current := r.next
		r.next, r.running = nil, current != nil
		r.mu.Unlock()
		if current == nil {
			return
		}
		current.err = run()
		close(current.done)
	}
}
