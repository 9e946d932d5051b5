package reconciler

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/generated/clientset/versioned/scheme"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/reconciler/records"
	"nodeconfig.dev/nodeconfig/internal/secrets"
)

const (
	// workers is well above the number of cores, so that components which are slow
	// to plan do not keep the others waiting for a worker.
	workers = 16
	// byOwner indexes ClusterConfigs by component, and revisions by config.
	byOwner = "owner"
	// byComponent indexes revisions.
	byComponent = "component"
)

// task is a unit of work: a component to step, or a job for the whole fleet.
type task struct {
	component string
	job       job
}

type job string

const (
	liftTaints      job = "taints"
	reportPods      job = "pods"
	reviewApprovals job = "approvals"
	sweepRevisions  job = "revisions"
)

// controller is one term of one leader. Nothing in it needs to outlast the term.
type controller struct {
	clients
	options                    Options
	view                       View
	configs, revisions         cache.Indexer
	policyCache, approvalCache cache.Store
	secrets                    *secrets.Store
	queue                      workqueue.TypedRateLimitingInterface[task]
	recorder                   record.EventRecorder
	availability               availability
	reportedPods               sets.Set[string]
	// maintainer is nil in tests that have no Nodes to drain.
	maintainer *maintainer
	// history is nil if it is off.
	history *records.Writer
	// uninstalling is true if the CRD of ClusterConfigs was being deleted when last read.
	uninstalling atomic.Bool

	// mu guards components. The queue gives each to one worker at a time.
	mu         sync.Mutex
	components map[string]*component
}

func newController(clients clients, view View, options Options, recorder record.EventRecorder) *controller {
	return &controller{
		clients: clients, options: options, view: view, recorder: recorder, components: map[string]*component{},
		queue: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[task](20*time.Millisecond, 5*time.Second),
			workqueue.TypedRateLimitingQueueConfig[task]{Name: "reconciler"}),
	}
}

// lead reconciles for one term.
func lead(ctx context.Context, clients clients, view View, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	events := record.NewBroadcaster(record.WithContext(ctx),
		// The default allows 25 Events for a config, then one in five minutes, and would drop a failure.
		record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 100, QPS: 1}))
	events.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: clients.core.CoreV1().Events("")})
	c := newController(clients, view, options, events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: name}))
	c.maintainer = newMaintainer(c)
	c.history = newHistoryWriter(c)
	return c.run(ctx, c.watchAgents)
}

// run works until ctx ends. probe runs beside the workers.
func (c *controller) run(ctx context.Context, probe func(context.Context)) error {
	var group wait.Group
	defer group.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer c.queue.ShutDown()

	// The informers start with the term and the view catches up, so that this leader
	// knows all that the last one did.
	if err := c.startInformers(ctx, &group); err != nil {
		return err
	}
	c.view.Subscribe(c.notice)
	defer c.view.Subscribe(nil)
	if err := c.view.CatchUp(ctx); err != nil {
		return err
	}
	if c.maintainer != nil {
		if err := c.maintainer.start(ctx, &group); err != nil {
			return err
		}
	}
	if c.history != nil {
		group.StartWithContext(ctx, c.history.Run)
	}
	for _, component := range c.view.Components() {
		c.enqueue(component)
	}
	c.notice(rendering.Notice{Nodes: true, SkippedPods: true})

	klog.FromContext(ctx).Info("Reconciling", "identity", c.options.Identity)
	leaderMetrics.setLeading(true)
	defer leaderMetrics.setLeading(false)
	group.StartWithContext(ctx, probe)
	var working wait.Group
	for range workers {
		working.StartWithContext(ctx, c.work)
	}
	<-ctx.Done()
	c.queue.ShutDown()
	working.Wait()
	return nil
}

func (c *controller) notice(notice rendering.Notice) {
	if c.maintainer != nil {
		c.maintainer.noticeChange(notice)
	}
	if c.history != nil {
		c.history.Notice(notice.Objects)
	}
	if notice.Nodes {
		c.enqueueAll()
	}
	for _, name := range notice.Components {
		c.enqueue(name)
	}
	if len(notice.Components) > 0 {
		c.queue.AddAfter(task{job: reviewApprovals}, approvalInterval)
	}
	if notice.SkippedPods {
		c.queue.Add(task{job: reportPods})
	}
	if c.options.LiftStartupTaint && (notice.Nodes || len(notice.Components) > 0) {
		c.queue.AddAfter(task{job: liftTaints}, taintInterval)
	}
}

func (c *controller) enqueue(component string) { c.queue.Add(task{component: component}) }

func (c *controller) enqueueAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.components {
		c.enqueue(name)
	}
}

func (c *controller) component(name string) *component {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.components[name] == nil {
		c.components[name] = newComponent(name, c.view.RenderCache())
	}
	return c.components[name]
}

// forget drops a component that has no config, policy or release state. Agents can report on any name.
func (c *controller) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.components, name)
	leaderMetrics.record(name, nil)
}

func (c *controller) work(ctx context.Context) {
	for {
		t, shutDown := c.queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := c.do(ctx, t); err == nil {
			c.queue.Forget(t)
		} else if ctx.Err() == nil {
			c.queue.AddRateLimited(t)
			if !apierrors.IsConflict(err) { // a stale cache, which the retry fixes
				klog.FromContext(ctx).Error(err, "Reconciling failed, will retry", "component", t.component, "job", t.job)
			}
		}
		c.queue.Done(t)
	}
}

func (c *controller) do(ctx context.Context, t task) (err error) {
	// A crash would follow the Lease from replica to replica, and stop the serving of every component.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	switch t.job {
	case liftTaints:
		return c.liftTaints(ctx)
	case reportPods:
		return c.reportPods(ctx)
	case reviewApprovals:
		return c.reviewApprovals(ctx)
	case sweepRevisions:
		return c.sweepRevisions(ctx)
	}
	return c.reconcile(ctx, t.component)
}
