package heartbeats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/reports"
	"nodeconfig.dev/nodeconfig/internal/fleet/watchcache"
	"nodeconfig.dev/nodeconfig/internal/liveness"
)

// storeTimeout limits each use of the roll call's Lease.
const storeTimeout = 10 * time.Second

// Service is one replica's part in finding lost agents.
type Service struct {
	timing  liveness.Timing
	cluster *rest.Config
	cache   *watchcache.Cache
	reports *reports.Store
	roll    rollCall
	notes   notes
	// undecided is from the leader's latest step, and nil on other replicas.
	undecided atomic.Pointer[[]liveness.Agent]
}

// New returns a Service whose roll calls are stored in the namespace. Run starts it.
func New(cluster *rest.Config, namespace string, timing liveness.Timing, cache *watchcache.Cache, store *reports.Store) (*Service, error) {
	client, err := coordinationclient.NewForConfig(cluster)
	if err != nil {
		return nil, fmt.Errorf("making a client for the roll call: %w", err)
	}
	return &Service{timing: timing, cluster: cluster, cache: cache, reports: store, roll: rollCall{client.Leases(namespace)}}, nil
}

// Run answers roll calls until ctx ends.
func (s *Service) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		now := time.Now()
		if s.notes.keep(func(due time.Time) bool { return s.timing.Vouches(due, now) }) == 0 {
			return
		}
		request, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		if err := s.roll.answer(request, s.notes.agents); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).V(1).Info("Cannot read or answer the roll call of agents", "err", err)
		}
	}, s.timing.Step())
}

// Beat takes a heartbeat, and returns the time until the next. It writes only if a
// component is marked lost.
func (s *Service) Beat(ctx context.Context, node string, components []string) (time.Duration, error) {
	interval := s.timing.Interval()
	if marked, err := s.note(node, components); !marked {
		return interval, err
	}
	return interval, s.amend(ctx, node, func(report *v1alpha1.ComponentStatus, _ []v1alpha1.Component) {
		if slices.Contains(components, report.Name) {
			report.LostSince = nil
		}
	})
}

// note records a sign of life, and reports whether a component is marked lost.
// Components with no report are ignored, which bounds the notes.
func (s *Service) note(node string, components []string) (marked bool, err error) {
	o, err := s.cache.Object(node)
	if o == nil {
		return false, err
	}
	for _, component := range components {
		if report := o.Node.Report(component); report != nil {
			s.notes.set(liveness.Agent{Node: node, Component: report.Name}, time.Now().Add(s.timing.Interval()))
			marked = marked || report.LostSince != nil
		}
	}
	return marked, nil
}

// amend applies change to each of the node's reports, and stores them if any has changed.
func (s *Service) amend(ctx context.Context, node string, change func(report *v1alpha1.ComponentStatus, served []v1alpha1.Component)) error {
	for {
		current, err := s.reports.Cached(ctx, node)
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		updated := *current.NodeConfig
		updated.Status.Components = slices.Clone(updated.Status.Components)
		for i := range updated.Status.Components {
			change(&updated.Status.Components[i], updated.Spec.Components)
		}
		if equality.Semantic.DeepEqual(updated.Status, current.NodeConfig.Status) {
			return nil
		}
		if _, err := s.reports.Write(ctx, current, &updated); !errors.Is(err, reports.ErrStale) {
			return err
		}
	}
}
