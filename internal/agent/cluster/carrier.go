package cluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Carrier lets reports stand in for heartbeats, so that heartbeats add no load while
// the whole fleet reports. It is safe for concurrent use.
type Carrier struct {
	mu sync.Mutex
	// components and interval are those of the last heartbeat, and zero if it failed.
	components []string
	interval   time.Duration
	inFlight   int
	// next is when a heartbeat is due after the last report that carried one.
	next time.Time
}

// Beat sends a heartbeat of its own, as SendHeartbeat does. Reports carry heartbeats
// only after one has succeeded, because they do not show that the server takes them.
func (c *Carrier) Beat(ctx context.Context, post *rest.Request, node string, components ...string) (time.Duration, error) {
	interval, err := SendHeartbeat(ctx, post, node, components...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.components, c.interval, c.next = components, interval, time.Time{}
	if err != nil {
		c.components = nil
	}
	return interval, err
}

// Report sends a status write, with a heartbeat if it can.
func (c *Carrier) Report(ctx context.Context, write *rest.Request) rest.Result {
	c.mu.Lock()
	components, interval := c.components, c.interval
	c.inFlight++
	c.mu.Unlock()
	for _, component := range components {
		write = write.Param(v1alpha1.HeartbeatComponentParameter, component)
	}
	sent := time.Now()
	result := sendOnce(ctx, write)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
	if result.Error() == nil && c.interval > 0 {
		// If it was the answer that was slow, the server has heard nothing since the report was sent.
		c.next = sent.Add(min(time.Since(sent), interval/2) + untilNextHeartbeat(interval))
	}
	return result
}

// Postpone returns how much longer a heartbeat that became due may wait before the
// caller asks again, or 0 if it must be sent. It waits up to half an interval for a
// report in flight, which leaves time to send it and to try again before a mark.
func (c *Carrier) Postpone(due, now time.Time) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next.After(now) {
		return c.next.Sub(now)
	}
	if c.next.After(due) {
		due = c.next
	}
	if c.inFlight == 0 {
		return 0
	}
	return max(0, min(due.Add(c.interval/2).Sub(now), c.interval/10))
}
