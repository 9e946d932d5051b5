package component

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const (
	drain   = v1alpha1.DisruptionDrain
	reboots = v1alpha1.DisruptionReboot
)

// startDisruptive starts an agent on "a" whose later changes all disrupt.
func (r *rig) startDisruptive(disruption v1alpha1.Disruption) {
	r.startOn("a")
	r.options.Disruption = disruption
	r.options.Rebooter = &Rebooter{CheckTimeout: time.Minute, Command: func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, "reboot")
		return nil
	}}
	r.start()
	r.desire("a", "")
}

// permit adds a permit for the latest need to what is served.
func (r *rig) permit(id string) {
	need := r.latest().Needs
	require.NotNil(r.t, need)
	component := *r.view.Component("web")
	component.Permit = &v1alpha1.Permit{ID: id, Hash: need.Hash, Disruption: need.Disruption}
	r.serve(component)
}

// boot completes a reboot that the agent has asked for. The API stays away.
func (r *rig) boot() {
	require.Equal(r.t, "reboot", r.calls[len(r.calls)-1])
	r.calls = append(r.calls, "up")
	r.reboot()
}

func TestDisruptiveChangeWaitsForItsPermit(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(drain)
		r.desire("b", "1")
		r.advance(time.Hour)
		assert.Empty(t, r.calls)
		assert.Equal(t, "Applied a@ runs=a", r.summary(), "a need answers no attempt")
		assert.Equal(t, &v1alpha1.Need{Hash: "b", Disruption: drain}, r.latest().Needs)
		assert.Len(t, r.reports, 2)

		r.permit("p1")
		assert.Equal(t, []string{"apply b"}, r.calls)
		assert.Equal(t, "Applied b@1 runs=b", r.summary())
		assert.Equal(t, "p1", r.latest().ObservedPermitID)
		assert.Nil(t, r.latest().Needs)

		r.desire(absent, "2")
		assert.Equal(t, absent, r.latest().Needs.Hash, "a removal needs one too")
	})
}

func TestChecksGoOnWhileAChangeWaits(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(drain)
		r.desire("b", "1")
		r.set(func() { r.unhealthy = true })
		r.advance(2 * time.Minute)
		assert.Equal(t, "Failed a@ runs=a HealthCheckFailed", r.summary())
		assert.NotNil(t, r.latest().Needs)
	})
}

func TestPermitForSomethingElseIsReturnedUnused(t *testing.T) {
	for name, permit := range map[string]v1alpha1.Permit{"hash": {ID: "p", Hash: "c", Disruption: reboots}, "disruption": {ID: "p", Hash: "b", Disruption: drain}} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.startDisruptive(reboots)
				r.desire("b", "1")
				component := *r.view.Component("web")
				component.Permit = &permit
				r.serve(component)
				assert.Empty(t, r.calls)
				assert.Equal(t, "p", r.latest().ObservedPermitID)
				assert.Equal(t, "b", r.latest().Needs.Hash)
			})
		})
	}
}

func TestSlotThatIsTakenBackEndsTheNeed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(reboots)
		r.desire("b", "1")
		r.desire("a", "")
		assert.Nil(t, r.latest().Needs)
		assert.Empty(t, r.calls)
	})
}

func TestRebootIsCheckedInTheNewBootAndReportedOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(reboots)
		r.desire("b", "1")
		reports := len(r.reports)
		r.permit("p1")
		r.set(func() { r.unhealthy = true })
		r.boot()
		r.advance(30 * time.Second)
		r.start() // The agent alone restarts.
		assert.Len(t, r.reports, reports, "services get time to start")
		r.set(func() { r.unhealthy = false })
		r.advance(5 * time.Second)

		assert.Equal(t, []string{"apply b", "reboot", "up", "apply b"}, r.calls)
		assert.Equal(t, "Applied b@1 runs=b", r.summary())
		assert.Equal(t, []string{"p1", r.options.BootID}, []string{r.latest().ObservedPermitID, r.latest().BootID})

		r.calls = nil
		r.reboot()
		r.desire("b", "")
		assert.Equal(t, []string{"apply b"}, r.calls, "anyone's reboot needs no permit")
		assert.Nil(t, r.latest().Needs)
	})
}

func TestFailureAfterTheRebootIsRestoredWithOneMoreAndRemembered(t *testing.T) {
	for _, bad := range []string{"sick", "cut"} {
		t.Run(bad, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.startDisruptive(reboots)
				r.desire(bad, "1")
				reports := len(r.reports)
				r.permit("p1")
				r.boot()
				r.advance(70 * time.Second)
				assert.Len(t, r.reports, reports, "it restores first")
				r.boot()
				assert.Equal(t, []string{"apply " + bad, "reboot", "up", "apply " + bad, "apply a", "reboot", "up", "apply a"}, r.calls)
				assert.Equal(t, "Failed "+bad+"@1 runs=a HealthCheckFailed", r.summary())
				assert.Equal(t, "p1", r.latest().ObservedPermitID)

				for _, attempt := range []string{"1", ""} {
					r.start()
					r.desire("a", "")
					r.desire(bad, attempt)
					r.advance(time.Hour)
					assert.Nil(t, r.latest().Needs)
					assert.Equal(t, "Failed "+bad+"@1 runs=a HealthCheckFailed", r.summary())
				}
				r.desire(bad, "2")
				assert.NotNil(t, r.latest().Needs)
			})
		})
	}
}

func TestFailureBeforeTheRebootNeedsNone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(reboots)
		r.desire("broken", "1")
		r.permit("p1")
		assert.Equal(t, []string{"apply broken", "apply a"}, r.calls)
		assert.Equal(t, "p1", r.latest().ObservedPermitID)
	})
}

func TestRebootThatDoesNotHappenIsUndone(t *testing.T) {
	for name, err := range map[string]error{"the command fails": errors.New("no"), "the node stays up": nil} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.startDisruptive(reboots)
				r.options.Rebooter.Command = func(context.Context) error { return err }
				r.desire("b", "1")
				r.permit("p1")
				r.advance(time.Hour)
				assert.Equal(t, []string{"apply b", "apply a"}, r.calls)
				assert.Equal(t, "Failed b@1 runs=a RebootFailed", r.summary())
				assert.Equal(t, "p1", r.latest().ObservedPermitID)
			})
		})
	}
}

func TestAgentThatMayNotRebootRefusesBeforeAnyDrain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.startDisruptive(reboots)
		r.options.Rebooter.Refusal = errors.New("it is in a Pod")
		r.desire("b", "1")
		assert.Equal(t, "Failed b@1 runs=a RebootRefused", r.summary())
		assert.Nil(t, r.latest().Needs)
		assert.Empty(t, r.calls)
	})
}

func TestFailureInTheSoakDrainsAgainUnlessTheNodeIsCutOff(t *testing.T) {
	soak := func(r *rig) {
		r.startDisruptive(reboots)
		r.desire("b", "1")
		r.permit("p1")
		r.boot()
		r.desire("b", "1")
		r.calls = nil
	}
	failAndWait := func(t *testing.T, r *rig) {
		r.set(func() { r.unhealthy = true })
		r.advance(time.Minute)
		r.start()
		r.desire("a", "2")
		assert.Empty(t, r.calls)
		assert.Equal(t, "Failed b@1 runs= HealthCheckFailed", r.summary())
		assert.Equal(t, &v1alpha1.Need{Hash: "b", Disruption: reboots, Restore: true}, r.latest().Needs)
	}
	for name, test := range map[string]func(*testing.T, *rig){
		"drained":       func(t *testing.T, r *rig) { failAndWait(t, r); r.permit("p2") },
		"cut off":       func(_ *testing.T, r *rig) { r.set(func() { r.needed = "a" }) },
		"cut off later": func(t *testing.T, r *rig) { failAndWait(t, r); r.set(func() { r.needed = "a" }) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				soak(r)
				test(t, r)
				r.advance(10 * time.Second)
				r.boot()
				assert.Equal(t, []string{"apply a", "reboot", "up", "apply a"}, r.calls)
				assert.Equal(t, "Failed b@1 runs=a HealthCheckFailed", r.summary())
				assert.Nil(t, r.latest().Needs)
				assert.Equal(t, map[bool]string{true: "p2", false: "p1"}[name == "drained"], r.latest().ObservedPermitID)
			})
		})
	}
}

func TestRestartOfKubeAPIServerInTheSoakRebootsNothing(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Checks[1].RetryInterval = 3 * time.Second
		r.startDisruptive(reboots)
		r.desire("b", "1")
		r.permit("p1")
		r.boot()
		r.desire("b", "1")
		r.set(func() { r.calls, r.apiDown = nil, true })
		r.advance(time.Minute)
		r.set(func() { r.apiDown = false })
		r.advance(time.Minute)
		assert.Empty(t, r.calls)
		assert.Equal(t, "Applied b@1 runs=b", r.summary())
	})
}

func TestNothingIsDisruptedIfNothingDiffers(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Handler, r.options.Compares = rigDiffer{(*rigHandler)(r)}, true
		r.startDisruptive(reboots)
		r.set(func() { r.running = "b" })
		r.desire("b", "1")
		assert.Equal(t, "Applied b@1 runs=b", r.summary())
		assert.Empty(t, r.calls)
	})
}

func TestRestoreNeedsADrainEvenIfTheChangeDidNot(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Handler, r.options.Compares = rigDiffer{(*rigHandler)(r)}, true
		r.startDisruptive(reboots)
		r.set(func() { r.running = "b" })
		r.desire("b", "1")
		r.set(func() { r.unhealthy = true })
		r.advance(time.Minute)
		assert.Empty(t, r.calls)
		assert.Equal(t, &v1alpha1.Need{Hash: "b", Disruption: drain, Restore: true}, r.latest().Needs)
		r.permit("p1")
		assert.Equal(t, []string{"apply a"}, r.calls)
		assert.Equal(t, "p1", r.latest().ObservedPermitID)
	})
}

func TestFailingRestoreIsNotRepeatedOnceItsPermitIsReturned(t *testing.T) {
	for _, next := range []string{"c", "a"} {
		t.Run(next, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.startDisruptive(drain)
				r.desire("b", "1")
				r.permit("p1")
				r.set(func() { r.unhealthy, r.handlerDown = true, true })
				r.advance(time.Minute)
				r.permit("p2")
				r.set(func() { r.calls = nil })
				r.desire("c", "2")
				require.Equal(t, "p2", r.latest().ObservedPermitID)
				r.advance(time.Hour)
				r.start()
				r.desire(next, "3")
				r.advance(time.Hour)
				assert.Empty(t, r.calls)

				r.set(func() { r.unhealthy, r.handlerDown = false, false })
				r.permit("p3")
				assert.Equal(t, "Applied "+next+"@3 runs="+next, r.summary())
			})
		})
	}
}

func TestRebootThatAFailingRestoreOwesIsMadeUpForByTheNextChange(t *testing.T) {
	for next, calls := range map[string][]string{
		"c":      {"apply c", "reboot", "up", "apply c"},
		"a":      {"apply a", "reboot", "up", "apply a"},
		"broken": {"apply broken", "apply a", "reboot", "up", "apply a"},
	} {
		t.Run(next, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.startDisruptive(reboots)
				r.desire("sick", "1")
				r.permit("p1")
				r.boot()
				r.set(func() { r.handlerDown = true })
				r.advance(70 * time.Second)

				// The next config alone would need only a drain.
				r.options.Disruption = drain
				r.start()
				r.desire("c", "2")
				require.Equal(t, "p1", r.latest().ObservedPermitID)
				r.set(func() { r.calls, r.handlerDown = nil, false })
				r.start()
				r.desire(next, "3")
				r.advance(time.Hour)
				assert.Empty(t, r.calls, "the workloads are back")
				require.Equal(t, &v1alpha1.Need{Hash: next, Disruption: reboots}, r.latest().Needs)

				r.permit("p2")
				r.boot()
				assert.Equal(t, calls, r.calls)
				assert.Equal(t, "p2", r.latest().ObservedPermitID)
			})
		})
	}
}

func TestChangeThatNeededNoPermitAsksForOneBeforeItIsUndone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Handler, r.options.Compares = rigDiffer{(*rigHandler)(r)}, true
		r.startDisruptive(drain)
		r.options.Checks[0].Probe = func(_ context.Context, request handler.Request) error {
			return map[string]error{"b": errors.New("unwell")}[request.Hash]
		}
		r.set(func() { r.running = "b" })
		r.desire("b", "1")
		assert.Empty(t, r.calls)
		assert.Equal(t, &v1alpha1.Need{Hash: "b", Disruption: drain, Restore: true}, r.latest().Needs)
		r.permit("p1")
		assert.Equal(t, []string{"apply a"}, r.calls)
		assert.Equal(t, "Failed b@1 runs=a HealthCheckFailed", r.summary())
	})
}

func TestRepairDrainsAndNeverReboots(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.compareDrift(true)
		r.startDisruptive(reboots)
		r.set(func() { r.edited = true })
		r.advance(2 * time.Minute)
		assert.Empty(t, r.calls)
		assert.Equal(t, &v1alpha1.Need{Hash: "a", Disruption: drain}, r.latest().Needs)
		r.permit("p1")
		assert.Equal(t, []string{"apply a"}, r.calls)
		assert.Equal(t, "p1", r.latest().ObservedPermitID)
		assert.Nil(t, r.latest().Needs)
	})
}

// Whatever restarts and power cuts come between, one permit ends, within two reboots.
func TestPermitSurvivesAnyRestarts(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		hash := rapid.SampledFrom([]string{"b", "sick", "cut", "broken"}).Draw(rt, "hash")
		events := rapid.SliceOfN(rapid.SampledFrom([]string{"restart", "power cut", "wait"}), 0, 8).Draw(rt, "events")
		withRig(t, func(t *testing.T, r *rig) {
			r.startDisruptive(reboots)
			r.desire(hash, "1")
			r.permit("p1")
			served, asked := *r.view.Component("web"), map[string]bool{}
			for _, event := range append(events, "wait", "wait", "wait", "wait") {
				if r.calls[len(r.calls)-1] == "reboot" {
					asked[r.options.BootID] = true
				}
				switch {
				case event == "restart":
					r.start()
				case event == "power cut" || asked[r.options.BootID]:
					r.calls = append(r.calls, "up")
					r.reboot()
				}
				r.serve(served)
				if event == "wait" {
					r.advance(70 * time.Second)
				}
			}
			assert.LessOrEqual(t, len(asked), 2, r.calls)
			assert.Equal(t, "p1", r.latest().ObservedPermitID, r.calls)
			assert.Nil(t, r.latest().Needs)
			assert.Equal(t, map[v1alpha1.Result]string{v1alpha1.ResultApplied: "b", v1alpha1.ResultFailed: "a"}[r.latest().Result], r.running, r.calls)
		})
	})
}

func TestComponentsShareOneReboot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events []string
		rebooter := &Rebooter{Command: func(context.Context) error { events = append(events, "reboot"); return nil }}
		turn, view := NewTurn(), cluster.View{Synced: true, NodeConfig: &v1alpha1.NodeConfig{}}
		var runners []*Runner
		for i, disruption := range []v1alpha1.Disruption{reboots, drain, reboots} {
			name := fmt.Sprint("c", i)
			view.NodeConfig.Spec.Components = append(view.NodeConfig.Spec.Components, v1alpha1.Component{
				Name: name, State: v1alpha1.ComponentPresent, Hash: name, Config: &runtime.RawExtension{Raw: []byte("{}")},
				Permit: &v1alpha1.Permit{ID: "p1", Hash: name, Disruption: disruption},
			})
			r := newRig(t)
			r.options.Name, r.options.Disruption, r.options.Turn, r.options.Rebooter = name, disruption, turn, rebooter
			r.options.Handler = slowHandler{r.options.Handler, func() { time.Sleep(time.Minute); events = append(events, name) }}
			r.options.View = func() (cluster.View, <-chan struct{}) { return view, nil }
			runners = append(runners, New(r.options))
			runners[i].Recover(t.Context())
		}
		ctx, stop := context.WithTimeout(t.Context(), 9*time.Minute)
		defer stop()
		var running sync.WaitGroup
		for _, runner := range runners {
			running.Go(func() { runner.Run(ctx) })
		}
		running.Wait()
		assert.Equal(t, []string{"c0", "c1", "c2", "reboot"}, append(slices.Sorted(slices.Values(events[:3])), events[3:]...))
	})
}
