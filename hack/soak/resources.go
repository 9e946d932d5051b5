package main

import (
	"context"
	"fmt"
	"time"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/internal/usage"
)

// How much each replica may grow, besides its history for watches.
const (
	spareBytes = 8 << 20
	// spareGoroutines allows for connections, because a burst may leave a few more of them open.
	spareGoroutines = 40
)

// resourceUse is the sum over all replicas, because watches and the lease move between them.
type resourceUse struct {
	usage.Runtime
	replicas int64
}

func (s *soak) measureResources(ctx context.Context) (sum resourceUse, err error) {
	for _, replica := range s.box.Replicas() {
		held, err := usage.OfServer(ctx, replica.Config())
		if err != nil {
			return sum, fmt.Errorf("replica %d: %w", replica.Index, err)
		}
		sum.HeapBytes += held.HeapBytes
		sum.HistoryBytes += held.HistoryBytes
		sum.Goroutines += held.Goroutines
		sum.replicas++
	}
	return sum, nil
}

func (u resourceUse) String() string {
	return fmt.Sprintf("%d MiB of live heap, %d of it history, and %d goroutines", u.HeapBytes>>20, u.HistoryBytes>>20, u.Goroutines)
}

// grownSince compares u with every earlier sample, so that a high first one hides nothing.
func (u resourceUse) grownSince(earlier []resourceUse, nodes int) error {
	for i, then := range earlier {
		// The history's size is an upper bound, so it explains growth, but says nothing when it shrinks.
		unexplained := u.HeapBytes - then.HeapBytes - max(0, u.HistoryBytes-then.HistoryBytes)
		if unexplained > u.replicas*spareBytes || u.Goroutines > then.Goroutines+spareGoroutines+int64(nodes/10) {
			return fmt.Errorf("%w: they have %s; %d rollouts ago they had %s", errGrowth, u, len(earlier)-i, then)
		}
	}
	return nil
}

// checkFlat takes a sample after a rollout. It allows time for connections and ended
// watches to be released.
func (s *soak) checkFlat(ctx context.Context) error {
	for deadline := time.Now().Add(recoveryTime); ; simulated.Pause(ctx, time.Second) {
		sample, err := s.measureResources(ctx)
		if err != nil {
			return err
		}
		grown := sample.grownSince(s.samples, s.nodes)
		if grown == nil {
			s.samples = append(s.samples, sample)
			s.printf("            the replicas have %s", sample)
			return nil
		}
		if time.Now().After(deadline) {
			return grown
		}
	}
}
