package apiserver

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/routine"
)

// limitShallowWatches makes the feature APIServingWithRoutine safe. With it, the filters
// return before a watch is served, which frees their stack and half of the watch's memory.
// But they then take the watch for ended. So an audited watch stays inside them, and so
// does one on many nodes, which must keep its seat while it sends its initial events.
// The rest are counted as open again, which spreads their ends at shutdown.
//
// It belongs behind the filters.
func limitShallowWatches(api http.Handler, c *genericapiserver.Config) http.Handler {
	// Without a backend and a policy, every request claims to be audited.
	audits := c.AuditBackend != nil && c.AuditPolicyRuleEvaluator != nil
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		task := routine.TaskFrom(ctx)
		if task == nil {
			api.ServeHTTP(w, r)
			return
		}
		info, _ := request.RequestInfoFrom(ctx)
		if info.Name == "" || (audits && audit.AuditContextFrom(ctx).Enabled()) {
			api.ServeHTTP(w, r.WithContext(routine.WithTask(ctx, nil)))
			awaitDrainRate(ctx, c.ShutdownWatchTerminationGracePeriod)
			return
		}
		api.ServeHTTP(w, r)
		switch serve := task.Func; {
		case serve == nil: // The watch was refused.
		case c.WatchRequestWaitGroup.Add(1) != nil: // The shutdown has begun, and the filters still count this watch.
			task.Func = nil
			serve()
		default:
			task.Func = func() {
				defer c.WatchRequestWaitGroup.Done()
				serve()
				awaitDrainRate(ctx, c.ShutdownWatchTerminationGracePeriod)
			}
		}
	})
}

// awaitDrainRate lets k8s.io/apiserver set the rate at which watches end. It does that on
// the same signal that stops them, so any number could otherwise end before it, all at once.
// The wait is a small share of the grace period, because that share of the watches misses it.
func awaitDrainRate(ctx context.Context, grace time.Duration) {
	if signal := request.ServerShutdownSignalFrom(ctx); signal != nil {
		select {
		case <-signal.ShuttingDown():
			time.Sleep(grace / 40)
		default:
		}
	}
}
