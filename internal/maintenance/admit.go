package maintenance

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// admit gives permits to the nodes that wait, as far as the budgets go.
func (s *step) admit() {
	var queue []*nodeState
	for _, node := range s.nodes {
		if node.permit == nil && len(node.requests) > 0 && s.barrier(node) == nil {
			queue = append(queue, node)
		}
	}
	slices.SortStableFunc(queue, func(a, b *nodeState) int {
		return cmp.Or(a.retryAt().Compare(b.retryAt()), cmp.Compare(a.purpose(), b.purpose()), strings.Compare(a.topology(), b.topology()))
	})
	for _, node := range queue {
		if s.lacksRoom(node) != nil {
			continue
		}
		node.permit = &statev1alpha1.NodePermit{Node: node.ID, NodeName: node.Facts.Name, Exempt: node.Empty}
		s.held++
		s.startDrain(node)
		for _, g := range node.groups {
			if !node.Empty {
				g.hold(node.Node)
			}
		}
	}
}

func (s *step) startDrain(node *nodeState) {
	permit := node.permit
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d", node.ID, permit.ID, s.Now.UnixNano()))
	permit.ID, permit.OutsideWindow = hex.EncodeToString(sum[:6]), node.closed() != nil && !permit.Exempt
	s.enter(permit, statev1alpha1.PermitDraining)
	s.due(permit.Since.Add(node.drainTimeout()))
	s.tell(node, EventDraining, "draining the node for "+describeRequests(node.admissible()))
}

// enter starts a phase, and clears what belongs to the one before.
func (s *step) enter(permit *statev1alpha1.NodePermit, phase statev1alpha1.PermitPhase) {
	permit.Phase, permit.Since = phase, *s.after(0)
	permit.Blocker, permit.RebootDeadline, permit.BootID, permit.Boots, permit.Overdue = nil, nil, "", 0, false
}

// after returns a time as it reads back from storage.
func (s *step) after(d time.Duration) *metav1.MicroTime {
	return new(metav1.NewMicroTime(s.Now.Add(d).Truncate(time.Microsecond)))
}

func describeRequests(requests []request) string {
	var parts []string
	for _, r := range requests {
		parts = append(parts, fmt.Sprintf("%s (%s)", r.component.Name, r.need.Disruption))
	}
	return strings.Join(parts, ", ")
}

// stopped returns what forbids any drain of the node, even one that has begun.
func (s *step) stopped(node *nodeState) *Wait {
	wait := s.off
	for _, g := range node.groups {
		wait = cmp.Or(wait, g.stopped)
	}
	return wait
}

// barrier returns what keeps a drain from starting, whatever other nodes do.
func (s *step) barrier(node *nodeState) *Wait { return s.barrierTo(node, node.purpose()) }

func (s *step) barrierTo(node *nodeState, purpose purpose) *Wait {
	if wait := s.stopped(node); wait != nil {
		return wait
	}
	if wait := node.closed(); wait != nil && purpose != goBack && !node.Empty {
		return wait
	}
	if at := node.retryAt(); !s.due(at) {
		return &Wait{Reason: WaitGivenBack, Until: at, Message: fmt.Sprintf("%s; the next try is not before %s", node.givenBack.Message, formatTime(at))}
	}
	return nil
}

func (s *step) lacksRoom(node *nodeState) *Wait {
	if s.held >= maxPermits {
		return &Wait{Reason: WaitBudget, Message: fmt.Sprintf("at most %d nodes of a cluster hold a permit at once", maxPermits)}
	}
	for _, g := range node.groups {
		if wait := g.lacksRoom(node.Node); wait != nil && !node.Empty {
			return wait
		}
	}
	return nil
}

// closed returns the closed window that opens last, or nil if all are open.
func (n *nodeState) closed() *Wait {
	var last *Wait
	for _, g := range n.groups {
		if g.closed != nil && (last == nil || g.closed.Until.After(last.Until)) {
			last = g.closed
		}
	}
	return last
}

// admissible returns the requests that the node's drain may serve.
func (n *nodeState) admissible() []request {
	if !n.permit.OutsideWindow || n.closed() == nil {
		return n.requests
	}
	return slices.DeleteFunc(slices.Clone(n.requests), func(r request) bool { return r.purpose != goBack })
}

// purpose returns the most urgent one among the node's requests.
func (n *nodeState) purpose() purpose {
	most := repair
	for _, r := range n.requests {
		most = min(most, r.purpose)
	}
	return most
}

func (n *nodeState) retryAt() time.Time {
	if n.givenBack == nil {
		return time.Time{}
	}
	return n.givenBack.RetryAt.Time
}

// topology orders the queue, so that one rack finishes before the next starts.
func (n *nodeState) topology() string {
	for _, g := range n.groups {
		if g.Policy.topologyKey != "" {
			return n.Facts.Labels[g.Policy.topologyKey]
		}
	}
	return ""
}

// drainTimeout returns the shortest among the node's policies.
func (n *nodeState) drainTimeout() time.Duration {
	return slices.MinFunc(n.groups, func(a, b *Group) int { return cmp.Compare(a.Policy.drainTimeout, b.Policy.drainTimeout) }).Policy.drainTimeout
}

// rebootTimeout returns the longest, because a false failure would disrupt more nodes.
func (n *nodeState) rebootTimeout() time.Duration {
	return slices.MaxFunc(n.groups, func(a, b *Group) int { return cmp.Compare(a.Policy.rebootTimeout, b.Policy.rebootTimeout) }).Policy.rebootTimeout
}
