package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// reconnectTime is how long agents get to report after a short outage.
const reconnectTime = 15 * time.Second

// clock is the time of one step. It remembers the earliest future deadline that
// any phase asked about, so that no wait can be added without its wake-up.
type clock struct {
	now, availableSince, interruptedAt time.Time
	wakeAt                             time.Time
}

func newClock(in Input) *clock {
	return &clock{now: in.Now, availableSince: in.AvailableSince, interruptedAt: in.InterruptedAt}
}

// due reports whether the deadline has come. If not, a step follows at that time.
func (c *clock) due(deadline time.Time) bool {
	if !deadline.After(c.now) {
		return true
	}
	if c.wakeAt.IsZero() || deadline.Before(c.wakeAt) {
		c.wakeAt = deadline
	}
	return false
}

// elapsed reports whether the wave's nodes have been able to report for d.
func (c *clock) elapsed(wave *statev1alpha1.Wave, d time.Duration) bool {
	return c.elapsedSince(wave.Since.Time, d)
}

// elapsedSince reports whether nodes have been able to report for d since that time.
func (c *clock) elapsedSince(since time.Time, d time.Duration) bool {
	if c.availableSince.IsZero() {
		return false
	}
	if c.availableSince.After(since) {
		since = c.availableSince
	}
	return c.due(since.Add(d)) && c.due(c.interruptedAt.Add(min(d, reconnectTime)))
}

// start stamps the wave with the current time, and asks for a step once d has elapsed.
func (c *clock) start(wave *statev1alpha1.Wave, d time.Duration) {
	wave.Since = c.stamp()
	c.elapsed(wave, d)
}

// stamp returns the current time, as precisely as a release stores it.
func (c *clock) stamp() metav1.MicroTime {
	return metav1.NewMicroTime(c.now.Truncate(time.Microsecond))
}

// second returns the current time for a field that only informs.
func (c *clock) second() *metav1.Time {
	return &metav1.Time{Time: c.now.Truncate(time.Second)}
}

// newID returns an ID that no earlier report or approval can name, because the time is part of it.
func (c *clock) newID(subject string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", c.now.UnixNano(), subject))
	return hex.EncodeToString(sum[:5])
}

// newRolloutID starts with a letter, so that YAML never reads it as a number.
func (c *clock) newRolloutID(target statev1alpha1.Revisions) string {
	id := c.newID("rollout " + newOverlay(target).key)
	return string('a'+id[0]%4) + id[1:]
}
