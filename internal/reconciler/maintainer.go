package reconciler

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/cordon"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/reconciler/drain"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

const (
	// decideInterval batches the changes that lead to a decision on permits.
	decideInterval = 100 * time.Millisecond
	drainWorkers   = 8
)

// maintainer carries out what package maintenance decides, for one term. It has queues
// of its own, so that neither a slow drain nor a slow component delays the other.
type maintainer struct {
	*controller
	drainer *drain.Drainer
	marker  cordon.Marker
	// decisions has one key, and drainQueue has the names of Nodes.
	decisions, drainQueue workqueue.TypedRateLimitingInterface[string]
	published             atomic.Pointer[decision]
	observed              observations
	// nodesChanged and policiesChanged are set by watches, and cleared by a decision.
	nodesChanged, policiesChanged atomic.Bool
	// refused is set when a drain was forbidden, so that the rights are checked early.
	refused atomic.Bool

	// Only the worker that decides uses the rest.
	access        access
	ledger        storedLedger
	policyObjects []configv1alpha1.MaintenancePolicy
	// notBefore leaves most of the CPU for serving, as it does for a component.
	notBefore time.Time
}

// decision is an outcome whose ledger is stored. It is never changed once shared.
type decision struct {
	maintenance.Outcome
	objects map[statev1alpha1.NodeID]*rendering.Object
}

func newMaintainer(c *controller) *maintainer {
	newQueue := func(name string) workqueue.TypedRateLimitingInterface[string] {
		return workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, 5*time.Second),
			workqueue.TypedRateLimitingQueueConfig[string]{Name: name})
	}
	m := &maintainer{
		controller: c, decisions: newQueue("permits"), drainQueue: newQueue("drains"),
		marker:  cordon.Marker{Nodes: c.core.CoreV1().Nodes(), FieldManager: name},
		drainer: &drain.Drainer{Client: c.core, ServerNamespace: c.options.Namespace, Evicted: func() { evictions.Inc() }},
	}
	m.published.Store(&decision{})
	return m
}

// outlooks returns where each node is in its maintenance. A permit is here before a release serves it.
func (c *controller) outlooks() maintenance.Outlooks {
	if c.maintainer == nil {
		return nil
	}
	return c.maintainer.published.Load().Outlooks
}

// start returns once the outlooks are known, so that no rollout takes a rebooting node for a failed one.
func (m *maintainer) start(ctx context.Context, group *wait.Group) error {
	group.Start(func() {
		<-ctx.Done()
		m.decisions.ShutDown()
		m.drainQueue.ShutDown()
	})
	// The informer only tells of changes. Decisions use a list, which cannot be out of date.
	informer := newInformer(m.controller, tolerant.MaintenancePolicies(m.own), &configv1alpha1.MaintenancePolicy{})
	changed := func(any) {
		m.policiesChanged.Store(true)
		m.wake()
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }, DeleteFunc: changed}); err != nil {
		return fmt.Errorf("setting up an informer: %w", err)
	}
	group.StartWithContext(ctx, informer.RunWithContext)

	if err := errors.Join(m.checkAccess(ctx), m.readPolicies(ctx), m.readLedger(ctx)); err != nil {
		return err
	}
	in, objects := m.input()
	m.published.Store(&decision{maintenance.Describe(in), objects})
	m.noticeChange(rendering.Notice{Nodes: true})
	group.Start(func() {
		serve(ctx, m.decisions, func(ctx context.Context, _ string) error { return m.decide(ctx) })
		resetMaintenanceMetrics()
	})
	for range drainWorkers {
		group.Start(func() { serve(ctx, m.drainQueue, m.tendNode) })
	}
	return nil
}

func serve(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string], do func(context.Context, string) error) {
	try := func(key string) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return do(ctx, key)
	}
	for {
		key, shutDown := queue.Get()
		if shutDown || ctx.Err() != nil {
			return
		}
		if err := try(key); err == nil {
			queue.Forget(key)
		} else if ctx.Err() == nil {
			queue.AddRateLimited(key)
			if !apierrors.IsConflict(err) {
				klog.FromContext(ctx).Error(err, "Maintenance failed, will retry", "node", key)
			}
		}
		queue.Done(key)
	}
}

func (m *maintainer) noticeChange(notice rendering.Notice) {
	if notice.Nodes {
		m.nodesChanged.Store(true)
	}
	if notice.Nodes || len(notice.Components) > 0 {
		m.wake()
	}
}

func (m *maintainer) wake() { m.decisions.AddAfter("", decideInterval) }

// decide takes one step. The order of its reads and writes is the protocol of package maintenance.
func (m *maintainer) decide(ctx context.Context) (err error) {
	if rest := time.Until(m.notBefore); rest > 0 {
		m.decisions.AddAfter("", rest)
		return nil
	}
	last, recheck := m.published.Load(), m.refused.Swap(false) || !time.Now().Before(m.access.recheckAt)
	nodesChanged, policiesChanged, busy := m.nodesChanged.Swap(false), m.policiesChanged.Swap(false), m.busy(last)
	defer func() {
		if err != nil {
			m.policiesChanged.Store(true) // so that the retry does all of it
		}
		m.decisions.AddAfter("", time.Until(m.access.recheckAt))
		if at := m.published.Load().WakeAt; err == nil && !at.IsZero() {
			m.decisions.AddAfter("", time.Until(at))
		}
	}()
	if !busy && !recheck && !nodesChanged && !policiesChanged && (last.WakeAt.IsZero() || time.Now().Before(last.WakeAt)) {
		return nil
	}
	if recheck {
		err = m.checkAccess(ctx)
	}
	if recheck || policiesChanged {
		err = errors.Join(err, m.readPolicies(ctx))
	}
	if recheck || policiesChanged || busy {
		err = errors.Join(err, m.readLedger(ctx))
	}
	if err != nil {
		return err
	}
	next := m.step()
	if m.mustStore(next) {
		// A new permit rests on the absence of things: of a NotReady node, of a stricter policy.
		if err := errors.Join(m.view.CatchUp(ctx), m.readPolicies(ctx), m.checkUninstalling(ctx)); err != nil {
			return err
		}
		next = m.step()
	}
	if m.mustStore(next) {
		if err := m.writeLedger(ctx, next.Ledger); err != nil {
			return err
		}
		m.wake()
	}
	m.published.Store(next)
	if !reflect.DeepEqual(last.Outlooks, next.Outlooks) {
		m.enqueueAll()
	}
	m.announce(last, next)
	if m.ledger.unusable == "" {
		m.queueNodes(next)
		err = m.answerGrants(ctx, next)
	}
	return errors.Join(err, m.updatePolicies(ctx, next))
}

// busy reports whether any node needs or holds a permit, or did at the last decision.
func (m *maintainer) busy(last *decision) bool {
	return len(last.Ledger.Permits) > 0 || len(last.Standings) > 0 ||
		slices.ContainsFunc(m.view.Objects(), func(o *rendering.Object) bool { return o.Marks.PermitID != "" || maintenance.HasNeed(o.Node.Reports) }) ||
		slices.ContainsFunc(m.view.Components(), func(component string) bool {
			release := m.view.Release(component)
			return release.Release != nil && (len(release.Spec.Permits) > 0 || release.IsDisruptive())
		})
}

func (m *maintainer) step() *decision {
	defer func(start time.Time) { m.notBefore = time.Now().Add(min(restFactor*time.Since(start), maxRest)) }(time.Now())
	in, objects := m.input()
	if m.ledger.unusable != "" {
		return &decision{maintenance.Describe(in), objects}
	}
	return &decision{maintenance.Step(in), objects}
}

func (m *maintainer) input() (maintenance.Input, map[statev1alpha1.NodeID]*rendering.Object) {
	in := maintenance.Input{Ledger: m.ledger.spec(), Off: m.off(), Gather: m.options.Settle}
	for i := range m.policyObjects {
		in.Policies = append(in.Policies, maintenance.PolicyFrom(&m.policyObjects[i], tolerant.DecodeError(&m.policyObjects[i])))
	}
	concerned := map[statev1alpha1.NodeID]bool{}
	for _, permit := range in.Ledger.Permits {
		concerned[permit.Node] = true
	}
	var releases []namedRelease
	for _, component := range slices.Sorted(slices.Values(m.view.Components())) {
		release := m.view.Release(component)
		releases = append(releases, namedRelease{component, release})
		if release.Release != nil {
			for id := range release.Spec.Permits {
				concerned[id] = true
			}
		}
	}
	var empty map[statev1alpha1.NodeID]bool
	in.Drains, empty = m.observed.snapshot()
	objects := map[statev1alpha1.NodeID]*rendering.Object{}
	for _, o := range m.view.Objects() {
		node := maintenanceNode(o)
		if concerned[node.ID] || maintenance.HasNeed(node.Reports) {
			node = m.withComponents(o, releases...)
		}
		for _, release := range releases {
			if release.Release.Release != nil && release.Defers(release.name, &o.Node, m.view.RenderCache()) {
				node.Deferred = append(node.Deferred, release.name)
			}
		}
		node.Empty = empty[node.ID] && m.isNew(o)
		in.Nodes, objects[node.ID] = append(in.Nodes, node), o
	}
	in.Now = time.Now()
	return in, objects
}

func (m *maintainer) isNew(o *rendering.Object) bool {
	return slices.Contains(o.Node.TaintKeys, m.options.StartupTaintKey)
}

func maintenanceNode(o *rendering.Object) *maintenance.Node {
	return &maintenance.Node{ID: o.Node.ID, Facts: o.Node.Facts, Ready: o.Node.Ready, BootID: o.BootID, Marks: o.Marks, Reports: o.Node.Reports}
}

// withComponents returns the node as exactly these releases serve it. It renders.
func (m *maintainer) withComponents(o *rendering.Object, releases ...namedRelease) *maintenance.Node {
	node := maintenanceNode(o)
	for _, release := range releases {
		switch {
		case o.Node.Report(release.name) == nil && (release.Release.Release == nil || release.Spec.Permits[node.ID].ID == "") && !m.ledger.grants(node.ID, release.name):
			// Without an agent it has no part in maintenance, and need not be rendered.
		case release.Release.Release != nil:
			node.Components = append(node.Components, release.ForMaintenance(release.name, &o.Node, m.view.RenderCache()))
		case m.ledger.grants(node.ID, release.name):
			// The release cannot be read, and may have served the grant.
			node.Components = append(node.Components, maintenance.Component{Name: release.name})
		}
	}
	return node
}
