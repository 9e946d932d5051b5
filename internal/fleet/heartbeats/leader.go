package heartbeats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/liveness"
)

const (
	// questionsPerStep makes over 50 questions before a roll call, enough to reach each of a few replicas.
	questionsPerStep = 4
	// concurrentMarks leaves most of the replica's requests to agents' reports.
	concurrentMarks = 16
	logInterval     = 10 * time.Minute
)

// leader is the state of one term.
type leader struct {
	*Service
	monitor *liveness.Monitor
	// call is the ID of the open roll call.
	call string
	// logged is when an unanswered question was last logged.
	logged time.Time
}

// Lead marks the agents that are lost, until ctx ends. Only the leader calls it.
func (s *Service) Lead(ctx context.Context, conditions func() liveness.Conditions) {
	registerMetrics()
	l := &leader{Service: s, monitor: liveness.NewMonitor(s.timing)}
	defer s.undecided.Store(nil)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		l.listen(ctx, conditions)
		s.undecided.Store(new(l.monitor.Undecided()))
		if err := errors.Join(l.closeCall(ctx), l.openCall(ctx)); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Looking for lost agents failed, will retry")
		}
	}, s.timing.Step())
}

// Overdue returns the nodes on which the component's agent has missed a heartbeat, and
// may be about to be marked lost. A node leaves it only after the mark is in the cache.
func (s *Service) Overdue(component string) sets.Set[string] {
	nodes := sets.New[string]()
	for _, agent := range ptr.Deref(s.undecided.Load(), nil) {
		if agent.Component == component {
			nodes.Insert(agent.Node)
		}
	}
	return nodes
}

// listen begins a step with what this replica has heard, and asks others about the rest.
func (l *leader) listen(ctx context.Context, conditions func() liveness.Conditions) {
	var watched []liveness.Agent
	for _, o := range l.cache.Objects() {
		for i := range o.Node.Reports {
			if report := &o.Node.Reports[i]; report.Heartbeats && report.LostSince == nil {
				watched = append(watched, liveness.Agent{Node: o.Name(), Component: report.Name})
			}
		}
	}
	l.monitor.Begin(time.Now(), watched, conditions())
	for _, agent := range watched {
		if due, heard := l.notes.get(agent); heard {
			l.monitor.Hear(agent, due)
		}
	}
	for range questionsPerStep {
		overdue := l.monitor.Overdue()
		if len(overdue) == 0 {
			return
		}
		answer, err := l.askPeer(ctx, overdue)
		if err != nil {
			l.noteUnanswered(ctx, err)
			return
		}
		questions.WithLabelValues(answered).Inc()
		for _, note := range answer {
			l.monitor.Hear(note.Agent, time.Now().Add(note.DueIn))
		}
	}
}

func (l *leader) noteUnanswered(ctx context.Context, err error) {
	if errors.Is(err, errOlderReplica) {
		questions.WithLabelValues(olderReplica).Inc()
		l.monitor.Interrupt()
	} else {
		questions.WithLabelValues(failed).Inc()
		l.monitor.Doubt()
	}
	if time.Since(l.logged) > logInterval && ctx.Err() == nil {
		l.logged = time.Now()
		klog.FromContext(ctx).Info("Cannot ask a replica about heartbeats, so lost agents show later", "err", err)
	}
}

func (l *leader) openCall(ctx context.Context) (err error) {
	suspects := l.monitor.Suspects()
	if len(suspects) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if l.call, err = l.roll.open(ctx, liveness.NewRoll(suspects...)); err != nil {
		return fmt.Errorf("opening a roll call in the Lease %s: %w", rollCallLease, err)
	}
	l.monitor.Open(suspects)
	return nil
}

func (l *leader) closeCall(ctx context.Context) error {
	if !l.monitor.CallEnded() {
		return nil
	}
	request, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	left, err := l.roll.close(request, l.call)
	if err != nil {
		l.monitor.Cancel()
		return fmt.Errorf("closing the roll call in the Lease %s: %w", rollCallLease, err)
	}
	return l.mark(ctx, l.monitor.Close(left))
}

// mark writes once for each node. An agent whose mark fails goes on a later Roll.
func (l *leader) mark(ctx context.Context, lost []liveness.Agent) error {
	byNode := map[string][]string{}
	for _, agent := range lost {
		byNode[agent.Node] = append(byNode[agent.Node], agent.Component)
	}
	since := metav1.Now().Rfc3339Copy()
	// A verdict that cannot be stored soon is out of date.
	ctx, cancel := context.WithTimeout(ctx, max(l.timing.Interval(), storeTimeout))
	defer cancel()
	var group errgroup.Group
	group.SetLimit(concurrentMarks)
	for node, components := range byNode {
		group.Go(func() error {
			err := l.amend(ctx, node, func(report *v1alpha1.ComponentStatus, _ []v1alpha1.Component) {
				due, _ := l.notes.get(liveness.Agent{Node: node, Component: report.Name})
				if report.Heartbeats && report.LostSince == nil && slices.Contains(components, report.Name) && due.Before(since.Time) {
					report.LostSince = &since
				}
			})
			if err != nil {
				return fmt.Errorf("marking an agent of node %s as lost: %w", node, err)
			}
			klog.FromContext(ctx).Info("An agent is lost", "node", node, "components", components)
			return nil
		})
	}
	return group.Wait()
}
