package reconciler

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

const (
	// progressInterval is the least time between two writes of progress.
	progressInterval = time.Second
	// maxProgressInterval is the longest that stored progress can be out of date.
	maxProgressInterval = time.Minute
)

// progressPace spaces status writes that change only counts and messages, since
// each one rewrites the whole config in etcd. Progress is written with a wave, or
// once it has stopped changing. While it keeps changing between waves, as during a
// long relabel, the interval doubles. So writes grow with waves, and not with nodes.
type progressPace struct {
	writtenAt time.Time
	// interval is the wait for progress that keeps changing.
	interval time.Duration
	// unwritten is the latest status that had to wait, unchanged since unwrittenSince.
	unwritten      *configv1alpha1.ClusterConfigStatus
	unwrittenSince time.Time
}

// delay returns how long to wait before asking again, or zero if status is due.
// releasedAt is when the component's release was last written.
func (p *progressPace) delay(status *configv1alpha1.ClusterConfigStatus, releasedAt, now time.Time) time.Duration {
	if !equality.Semantic.DeepEqual(p.unwritten, status) {
		p.unwritten, p.unwrittenSince = status, now
	}
	interval := p.interval
	if releasedAt.After(p.writtenAt) {
		interval = progressInterval
	}
	return max(0, min(p.writtenAt.Add(interval).Sub(now), p.unwrittenSince.Add(progressInterval).Sub(now)))
}

// wrote records a write of the status. A transition changes more than progress.
func (p *progressPace) wrote(transition bool, now time.Time) {
	interval := min(2*p.interval, maxProgressInterval)
	if quiet := now.Sub(p.writtenAt) > 2*maxProgressInterval; transition || quiet {
		interval = progressInterval
	}
	*p = progressPace{writtenAt: now, interval: interval}
}
