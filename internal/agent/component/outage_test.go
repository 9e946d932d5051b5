package component

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// outage takes kube-apiserver away for a while.
func (r *rig) outage(length time.Duration) {
	r.set(func() { r.apiDown = true })
	r.advance(length)
	r.set(func() { r.apiDown = false })
}

func TestOutageThatOutlastsTheRestoreIsNotAFailure(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startOn("a")
		r.desire("b", "1")
		r.outage(time.Hour)
		assert.Equal(t, "Applied a@ runs=a", r.summary(), "the report no longer proves b")
		r.advance(11 * time.Second)
		assert.Equal(t, "Applied b@1 runs=b", r.summary())
		assert.Equal(t, []string{"apply b", "apply a", "apply b"}, r.calls)
		for _, report := range r.reports {
			assert.Equal(t, v1alpha1.ResultApplied, report.Result)
		}
	})
}

func TestChangeIsTriedAgainTwiceAtMostForEachAttempt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startOn("a")
		for _, attempt := range []string{"1", "2"} {
			r.set(func() { r.calls = nil })
			r.desire("b", attempt)
			for range 5 {
				r.outage(time.Minute)
				r.advance(time.Minute)
			}
			assert.Equal(t, []string{"apply b", "apply a", "apply b", "apply a", "apply b", "apply a"}, r.calls)
			assert.Equal(t, "Failed b@"+attempt+" runs=a HealthCheckFailed", r.summary())
		}
	})
}

func TestConfigThatWasWithdrawnDuringTheOutageIsNotTriedAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startOn("a")
		r.desire("b", "1")
		r.outage(time.Minute)
		r.advance(4 * time.Second) // for the watch to reconnect
		r.desire("a", "2")
		r.advance(time.Hour)
		assert.Equal(t, []string{"apply b", "apply a"}, r.calls)
		assert.Equal(t, "Applied a@2 runs=a", r.summary())
	})
}

func TestOutageExcusesNoFailedRestore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startOn("a")
		r.desire("b", "1")
		r.set(func() { r.handlerDown = true })
		r.outage(time.Minute)
		assert.Equal(t, "Failed b@1 runs= HealthCheckFailed", r.summary())
	})
}

// useDefaultCheck gives the rig the default kube-apiserver check. If drops is set, a
// failing probe gets no answer.
func (r *rig) useDefaultCheck(drops bool) {
	file, err := settings.Parse([]byte(`{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration, components: [{name: web, network: {}}]}`))
	require.NoError(r.t, err)
	probe := r.options.Checks[1].Probe
	r.options.Checks[1] = check.New(file.Components[0].Checks[0], check.Node{Ping: func(ctx context.Context) error {
		err := probe(ctx, handler.Request{})
		if err != nil && drops {
			<-ctx.Done()
			return errors.New("no answer")
		}
		return err
	}})
}

// The node has 30 s, and the kubelet needs up to 10 s of them to send a heartbeat.
func TestByDefaultANodeThatCutsItselfOffIsBackWithinTwentySeconds(t *testing.T) {
	for _, drops := range []bool{false, true} {
		for _, inSoak := range []bool{false, true} {
			withRig(t, func(t *testing.T, r *rig) {
				r.useDefaultCheck(drops)
				// This check fails with the other, and is in no hurry.
				r.options.Checks[0].Retries, r.options.Checks[0].RetryInterval = 100, time.Second
				r.startOn("a")
				if inSoak {
					r.desire("b", "1")
					r.set(func() { r.needed, r.unhealthy = "a", true })
				} else {
					r.desire("cut", "1")
				}
				r.advance(20 * time.Second)
				assert.Contains(t, r.summary(), "@1 runs=a HealthCheckFailed", "drops %t, in soak %t", drops, inSoak)
			})
		}
	}
}

func TestRestartOfKubeAPIServerBeforeAChangeDoesNotDisarmTheCheck(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.useDefaultCheck(false)
		r.startOn("a")
		r.set(func() { r.apiDown = true })
		r.desire("cut", "1")
		r.outage(29 * time.Second)
		r.advance(time.Minute)
		assert.Equal(t, "Failed cut@1 runs=a HealthCheckFailed", r.summary())
	})
}
