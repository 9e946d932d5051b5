package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	probeInterval = 3 * time.Second
	probeTimeout  = 10 * time.Second
)

// probe keeps an outage, which c.mu guards, up to date until ctx ends. Watches are not
// enough for that: one whose packets are dropped looks like a quiet one.
func (c *Cluster) probe(ctx context.Context, path string, outage **Outage) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		err := c.core.Get().AbsPath(path).SetHeader("Accept", "application/json").MaxRetries(0).Do(ctx).Error()
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			err = fmt.Errorf("no answer for %s within %s", path, probeTimeout)
		case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsTooManyRequests(err):
			err = nil // A refusal is an answer.
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil || *outage != nil {
			*outage = (*outage).after(err)
			c.notify()
		}
	}, probeInterval)
}
