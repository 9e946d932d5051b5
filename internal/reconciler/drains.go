package reconciler

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/reconciler/drain"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// A drain looks at its node again after a tenth of the time that it has taken, within these bounds.
const (
	minDrainPoll = 250 * time.Millisecond
	maxDrainPoll = 5 * time.Second
)

// observations are what the drain workers have seen. A new leader looks again.
type observations struct {
	mu     sync.Mutex
	drains map[string]maintenance.Drain
	// empty has, for new nodes that need a permit, whether they have no Pod to evict.
	empty map[statev1alpha1.NodeID]bool
}

func (o *observations) snapshot() (map[string]maintenance.Drain, map[statev1alpha1.NodeID]bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.drains), maps.Clone(o.empty)
}

// edit reports whether change has changed anything.
func (o *observations) edit(change func()) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.drains == nil {
		o.drains, o.empty = map[string]maintenance.Drain{}, map[statev1alpha1.NodeID]bool{}
	}
	drains, empty := maps.Clone(o.drains), maps.Clone(o.empty)
	change()
	return !reflect.DeepEqual(drains, o.drains) || !maps.Equal(empty, o.empty)
}

func isCordoning(permit *statev1alpha1.NodePermit) bool {
	return permit != nil && permit.Phase != statev1alpha1.PermitSoaking
}

// queueNodes queues the nodes that are not as the decision wants them, and forgets what it no longer needs.
func (m *maintainer) queueNodes(d *decision) {
	m.observed.edit(func() {
		drains, empty := m.observed.drains, m.observed.empty
		m.observed.drains, m.observed.empty = map[string]maintenance.Drain{}, map[statev1alpha1.NodeID]bool{}
		for id, o := range d.objects {
			standing := d.Standings[id]
			permit := standing.Permit
			due := o.Marks.PermitID != ""
			if isCordoning(permit) {
				seen, looked := drains[permit.ID]
				if draining := permit.Phase == statev1alpha1.PermitDraining; draining && looked {
					m.observed.drains[permit.ID] = seen
				}
				due = !o.Marks.Cordoned || o.Marks.PermitID != permit.ID || looked != (permit.Phase == statev1alpha1.PermitDraining) ||
					permit.Phase == statev1alpha1.PermitApplying && o.Marks.Draining
			}
			if m.isNew(o) && (len(standing.Needs) > 0 || permit != nil) && d.Ledger.Off == "" {
				isEmpty, looked := empty[id]
				if looked {
					m.observed.empty[id] = isEmpty
				}
				due = due || !looked && permit == nil
			}
			if due {
				m.drainQueue.Add(o.Name())
			}
		}
	})
}

// tendNode brings one Node in line with its permit, and never waits for a Pod.
func (m *maintainer) tendNode(ctx context.Context, name string) error {
	node, err := m.core.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	// The ledger is read after the Node, whose patches have a precondition. So a former
	// leader cannot lift a cordon that its successor relies on.
	ledger, err := m.fetchLedger(ctx)
	if err != nil || ledger.unusable != "" {
		return err
	}
	id, d := rollout.NodeFrom(node).ID, m.published.Load()
	switch permit := ledger.permitOf(id); {
	case isCordoning(permit) && permit.Phase == statev1alpha1.PermitDraining:
		return m.drainNode(ctx, node, permit, d)
	case isCordoning(permit):
		// An offer from a restored ledger must not get the cordon that would make it acceptable.
		if node.Annotations[maintenance.PermitAnnotation] == permit.ID ||
			slices.ContainsFunc(permit.Grants, func(g statev1alpha1.Grant) bool { return g.State == statev1alpha1.GrantServed }) {
			return m.marker.Mark(ctx, node, permit.ID, true)
		}
	case isCordoning(d.Standings[id].Permit):
		m.wake() // the ledger has been lost, or the decision is about to be published
	case node.Annotations[maintenance.PermitAnnotation] != "":
		if err := m.marker.Unmark(ctx, node); err != nil {
			return err
		}
		m.recorder.Event(nodeReference(node.Name, node.UID), corev1.EventTypeNormal, "Uncordoned", "nodeconfig has removed its cordon and its marks")
	case len(d.Standings[id].Needs) > 0 && d.objects[id] != nil && m.isNew(d.objects[id]):
		pods, err := m.drainer.Pods(ctx, name)
		if err != nil {
			return err
		}
		m.observe(func() { m.observed.empty[id] = len(pods) == 0 })
		m.drainQueue.AddAfter(name, maxDrainPoll)
	}
	return nil
}

func (m *maintainer) observe(change func()) {
	if m.observed.edit(change) {
		m.wake()
	}
}

func (m *maintainer) drainNode(ctx context.Context, node *corev1.Node, permit *statev1alpha1.NodePermit, d *decision) error {
	if d.Standings[permit.Node].Permit == nil || d.Standings[permit.Node].Permit.ID != permit.ID {
		m.wake() // the decision that has this permit queues the node again
		return nil
	}
	if !node.Spec.Unschedulable {
		m.observe(func() { delete(m.observed.drains, permit.ID) }) // Pods may have arrived
	}
	var pods []corev1.Pod
	var blocker *statev1alpha1.DrainBlocker
	err := m.marker.Mark(ctx, node, permit.ID, false)
	if err == nil {
		pods, err = m.drainer.Pods(ctx, node.Name)
	}
	switch {
	case apierrors.IsConflict(err):
		return err
	case err != nil:
		if apierrors.IsForbidden(err) {
			m.refused.Store(true)
		}
		blocker = drain.Blocker(maintenance.WaitDrainError, "%v", err)
	case permit.Exempt && len(pods) > 0:
		blocker = drain.Blocker(maintenance.WaitDrainError, "the node has Pods, and no share of the budget")
	default:
		blocker = m.drainer.Evict(ctx, pods, rollout.NodeFrom(node).Ready, func(labels map[string]string) bool {
			return slices.ContainsFunc(d.Groups, func(g *maintenance.Group) bool {
				return g.Policy.WaitsForPod(labels) && slices.ContainsFunc(g.Nodes, func(n *maintenance.Node) bool { return n.ID == permit.Node })
			})
		})
	}
	m.observe(func() {
		m.observed.drains[permit.ID] = maintenance.Drain{Blocker: blocker}
		if permit.Exempt {
			m.observed.empty[permit.Node] = len(pods) == 0
		}
	})
	m.drainQueue.AddAfter(node.Name, min(max(time.Since(permit.Since.Time)/10, minDrainPoll), maxDrainPoll))
	return nil
}
