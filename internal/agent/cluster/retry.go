package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// The simulated agents of the benchmark and the soak use these retry rules too.

const (
	// WatchLifetime spreads watches over new replicas. Jitter can double it.
	WatchLifetime = 10 * time.Minute
	// SteadyAfter is how long a watch must last to reset the backoff. If it ends
	// sooner, that counts as part of the previous failure.
	SteadyAfter = 2 * time.Second
	// ReconnectSpread is the longest extra wait after a watch was cut. When a replica
	// dies, thousands of watches end at once. kube-apiserver would dial the other
	// replica once for each watch that returned before it had a connection.
	ReconnectSpread = 5 * time.Second
)

// NewBackoff gives waits from a third of a second to at most 12 seconds. The
// jitter prevents all agents from reconnecting at the same time.
func NewBackoff() wait.Backoff {
	return wait.Backoff{Duration: 300 * time.Millisecond, Factor: 1.6, Jitter: 1, Steps: 100, Cap: 6 * time.Second}
}

// queuedFor is how long a refused request must have waited to count as having been queued.
const queuedFor = 10 * time.Second

// sendOnce leaves retries to the caller's backoff, and first waits as long as the server
// asks, unless the request has queued. Priority and fairness refuses a request after 15
// seconds in its queue, and asks for up to 32 more, by when the queue is long empty.
func sendOnce(ctx context.Context, request *rest.Request) rest.Result {
	began := time.Now()
	result := request.MaxRetries(0).Do(ctx)
	if seconds, asked := apierrors.SuggestsClientDelay(result.Error()); asked && time.Since(began) < queuedFor {
		sleep(ctx, time.Duration(seconds)*time.Second, nil)
	}
	return result
}

// WasCut reports whether a watch lasted longer than SteadyAfter, and then ended
// early without an error.
func WasCut(lasted time.Duration, err error) bool {
	return err == nil && lasted > SteadyAfter && lasted < WatchLifetime
}

// RefusesVersion reports whether err says that a resourceVersion is too old, too
// new or malformed.
func RefusesVersion(err error) bool {
	return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.IsTimeout(err) || apierrors.IsBadRequest(err)
}

// statusCode returns the status with which a server has answered, or else 0.
func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.ErrStatus.Code
	}
	return 0
}
