package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
)

// relabelWriters is how many Nodes are labelled at a time.
const relabelWriters = 32

// timeRelabel moves every node to the next pool, and times until each has reported its new config.
func (b *benchmark) timeRelabel(ctx context.Context) error {
	before, err := b.usages()
	if err != nil {
		return err
	}
	start := time.Now()
	group, labelling := errgroup.WithContext(ctx)
	group.SetLimit(relabelWriters)
	for i, agent := range b.fleet.Agents() {
		group.Go(func() error {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{"pool":"%d"}}}`, (i+1)%b.pools())
			return b.box.Kube.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(agent.Name).Body(patch).Do(labelling).Error()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	result := relabel{LabelSeconds: time.Since(start).Seconds()}
	states, err := b.fleet.Await(ctx, "report its new pool's config", func(s simulated.State) bool { return s.ReceivedAt.After(start) && s.Reported() })
	if err != nil {
		return err
	}
	result.ConvergeSeconds = lastOf(start, states, func(s simulated.State) time.Time { return s.ReportedAt })
	if _, err := b.awaitQuiet(ctx); err != nil {
		return err
	}
	result.CPUSeconds, err = b.cpuSince(before)
	b.result.Relabel = &result
	return err
}
