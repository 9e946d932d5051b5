package reconciler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

func TestProgressIsWrittenWithWavesAndWhenItStops(t *testing.T) {
	const tick = 100 * time.Millisecond
	// writes returns the seconds at which status is written, if a count changes at every tick until changesEnd.
	writes := func(changesEnd, waveEvery time.Duration) (seconds []int) {
		start := time.Unix(1000, 0)
		var pace progressPace
		pace.wrote(true, start)
		var count, stored int32
		var releasedAt time.Time
		for elapsed := tick; elapsed < changesEnd+time.Minute; elapsed += tick {
			now := start.Add(elapsed)
			if elapsed <= changesEnd {
				count++
			}
			if elapsed%waveEvery == 0 {
				releasedAt = now
			}
			status := &configv1alpha1.ClusterConfigStatus{Nodes: &configv1alpha1.NodeCounts{Updated: count}}
			if count != stored && pace.delay(status, releasedAt, now) == 0 {
				pace.wrote(false, now)
				stored, seconds = count, append(seconds, int(elapsed.Seconds()))
			}
		}
		return seconds
	}
	assert.Equal(t, []int{1, 3, 7, 15, 31, 63, 123, 183, 201}, writes(200*time.Second, time.Hour), "no waves")
	assert.Equal(t, []int{1, 3, 7, 10, 20, 30, 36}, writes(35*time.Second, 10*time.Second))
	assert.Equal(t, []int{1, 2, 3}, writes(3*time.Second, tick), "at most once a second")
}
