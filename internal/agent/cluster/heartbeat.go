package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	// defaultHeartbeatInterval applies until a server has named one.
	defaultHeartbeatInterval = 25 * time.Second
	// heartbeatTimeout leaves time to try again, on a new connection, before the agent is marked lost.
	heartbeatTimeout = 10 * time.Second
	// markedRetry is the wait after a heartbeat that has not removed a mark, because its replica lags.
	markedRetry = time.Second
)

// SendHeartbeat completes a POST request and sends it. It returns the server's interval.
func SendHeartbeat(ctx context.Context, post *rest.Request, node string, components ...string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	post = post.Resource(resource).Name(node).SubResource(v1alpha1.HeartbeatSubresource).MaxRetries(0)
	for _, component := range components {
		post = post.Param(v1alpha1.HeartbeatComponentParameter, component)
	}
	result := post.Do(ctx)
	body, err := result.Raw()
	if err != nil {
		return 0, result.Error()
	}
	var response v1alpha1.HeartbeatResponse
	if err := json.Unmarshal(body, &response); err != nil {
		return 0, fmt.Errorf("reading the answer to a heartbeat: %w", err)
	}
	if response.IntervalMilliseconds <= 0 {
		return 0, errors.New("the answer to a heartbeat has no interval")
	}
	return time.Duration(response.IntervalMilliseconds) * time.Millisecond, nil
}

// HeartbeatPace decides when to send the next heartbeat, and whether to promise any.
// The zero value is ready for use.
type HeartbeatPace struct {
	// Refused is true while the server is too old for heartbeats, or the agent lacks the right.
	Refused bool

	// interval is zero until a heartbeat has been accepted.
	interval time.Duration
	backoff  *wait.Backoff
	// firstRefusal is the time of the first refusal since then.
	firstRefusal time.Time
}

// Next takes the result of SendHeartbeat, and returns how long to wait.
func (p *HeartbeatPace) Next(interval time.Duration, err error, now time.Time) time.Duration {
	switch {
	case err == nil:
		*p = HeartbeatPace{interval: interval}
	case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		// A kube-apiserver that is starting gives these answers too, but only briefly.
		p.firstRefusal = cmp.Or(p.firstRefusal, now)
		p.Refused = now.Sub(p.firstRefusal) >= p.interval/2
	}
	interval = cmp.Or(p.interval, defaultHeartbeatInterval)
	if err == nil || p.Refused {
		return untilNextHeartbeat(interval)
	}
	if p.backoff == nil {
		p.backoff = new(NewBackoff())
	}
	return min(p.backoff.Step(), wait.Jitter(interval/5, 1))
}

// untilNextHeartbeat has a jitter, which spreads agents that started together.
func untilNextHeartbeat(interval time.Duration) time.Duration { return wait.Jitter(interval*9/10, 0.1) }

// StartHeartbeats sends heartbeats for the components until stop is called, and has
// their Reporters promise them. The server ignores a heartbeat for a component with
// no entry, so an agent that has never registered waits until it sees one.
func (c *Client) StartHeartbeats(ctx context.Context, components []string, registered bool) (stop func()) {
	// The agent is alive until its last change has finished, which is after ctx has ended.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.promisesHeartbeats.Store(true)
	var running sync.WaitGroup
	running.Go(func() {
		if !registered {
			c.awaitEntry(ctx, components)
		}
		c.sendHeartbeats(ctx, components)
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func (c *Client) awaitEntry(ctx context.Context, components []string) {
	for ctx.Err() == nil {
		view, changed := c.View()
		if slices.ContainsFunc(components, func(name string) bool { return view.Entry(name) != nil }) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *Client) sendHeartbeats(ctx context.Context, components []string) {
	var pace HeartbeatPace
	for ctx.Err() == nil {
		early, rewatched := c.reconnected.next(), c.rewatched.next()
		var interval time.Duration
		err := c.api.do(func(api rest.Interface) (err error) {
			interval, err = c.carrier.Beat(ctx, api.Post(), c.nodeName, components...)
			return err
		})
		wasRefused := pace.Refused
		delay := pace.Next(interval, err, time.Now())
		if pace.Refused && !wasRefused {
			c.log.Warn("The server refuses heartbeats, so it cannot tell when this agent is gone; "+
				"upgrade it, and allow the agent to create nodeconfigs/heartbeat", "err", err)
		}
		c.promisesHeartbeats.Store(!pace.Refused)
		c.serverIsOlder.Store(pace.Refused && apierrors.IsNotFound(err))
		if err == nil || pace.Refused {
			c.heartbeatAnswered.fire()
		}
		if pace.Refused {
			early = rewatched
		}
		c.awaitNextHeartbeat(ctx, delay, early, func(view View) bool {
			return err == nil && slices.ContainsFunc(components, view.isLost)
		})
	}
}

// awaitNextHeartbeat waits for the delay, or longer if reports carry heartbeats, or less if early is closed or the agent is marked lost.
func (c *Client) awaitNextHeartbeat(ctx context.Context, delay time.Duration, early <-chan struct{}, marked func(View) bool) {
	due, timer := time.Now().Add(delay), time.After(delay)
	var retry <-chan time.Time
	for {
		view, changed := c.View()
		if !marked(view) {
			retry = nil
		} else if retry == nil {
			retry = time.After(wait.Jitter(markedRetry, 1))
		}
		select {
		case <-changed:
			continue
		case <-ctx.Done():
		case now := <-timer:
			if more := c.carrier.Postpone(due, now); more > 0 {
				timer = time.After(more)
				continue
			}
		case <-retry:
		case <-early:
		}
		return
	}
}

func (v View) isLost(component string) bool {
	entry := v.Entry(component)
	return entry != nil && entry.LostSince != nil
}
