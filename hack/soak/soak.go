package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

const (
	configName  = "fleet"
	configBytes = 3600
	// leaseDuration is short, so that less of the soak is spent waiting for a leader.
	leaseDuration = 5 * time.Second
	// applyTime is how long a node takes to apply. It makes a wave's applies overlap,
	// so that a wave beyond the budget would show.
	applyTime = 200 * time.Millisecond
)

func sandboxOptions() sandbox.Options {
	return sandbox.Options{
		Replicas:   2,
		Overlays:   []string{"maintenance"},
		ServerArgs: []string{"--leader-elect-lease-duration=" + leaseDuration.String()},
		HostArgs:   []string{"--etcd-compaction-interval=0"}, // The checks read etcd's history.
	}
}

// soak is a series of rollouts of one config that succeeds on every node.
type soak struct {
	settings
	box    *sandbox.Sandbox
	fleet  *simulated.Fleet
	ledger *ledger
	out    io.Writer
	// random is used by one goroutine only, so that a seed always means the same choices.
	random *rand.Rand
	policy configv1alpha1.RolloutPolicy

	// serial is the latest config's serial number, and created counts the Nodes created so far.
	serial, created int
	// stalls maps a node to the time until which its agent does not read its watch.
	stalls sync.Map
	// samples has what the replicas held after each rollout since the last one was killed.
	samples []resourceUse
	// afterRollout undoes the faults that last for a whole rollout.
	afterRollout []func()
}

func newSoak(settings settings, box *sandbox.Sandbox, out io.Writer) *soak {
	budget := settings.nodes / 10
	s := &soak{
		settings: settings, box: box, out: out, ledger: newLedger(budget, max(1, settings.nodes/nodesPerPermit)), random: rand.New(rand.NewPCG(settings.seed, 0)),
		policy: configv1alpha1.RolloutPolicy{
			CanarySeconds:      new(int32(0)),
			MaxUnavailable:     new(intstr.FromInt(budget)),
			NodeTimeoutSeconds: new(int32(settings.nodeTimeout.Seconds())),
		},
	}
	s.fleet = simulated.NewFleet(box, simulated.Options{
		// The real agent's longest retry delay would use up most of this short node timeout.
		MaxBackoff: settings.nodeTimeout / 15,
		Received: func(ctx context.Context, node string, config *v1alpha1.NodeConfig) {
			if until, ok := s.stalls.Load(node); ok {
				simulated.Pause(ctx, time.Until(until.(time.Time)))
			}
			s.ledger.received(node, config)
		},
		Apply: func(ctx context.Context, node string) {
			simulated.Pause(ctx, applyTime)
			s.ledger.applied(node)
		},
		Reboots: needsReboot, Reboot: s.reboot,
		Acknowledged: s.ledger.acknowledged,
	})
	return s
}

func (s *soak) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.out, format+"\n", args...) }

// run first causes the faults that kill a replica. The same two processes then run
// through all the other faults, so that a leak has time to show.
func (s *soak) run(ctx context.Context) error {
	defer s.fleet.Stop()
	if err := s.populate(ctx); err != nil {
		return err
	}
	fatal, others := s.schedule(true), s.schedule(false)
	for _, f := range fatal {
		if err := s.rollOut(ctx, f); err != nil {
			return err
		}
	}
	for _, f := range append([]fault{noFault}, others...) {
		if err := s.rollOut(ctx, f); err != nil {
			return err
		}
		if err := s.checkFlat(ctx); err != nil {
			return err
		}
	}
	if err := s.ledger.broken(); err != nil {
		return err
	}
	s.printf("passed: %d rollouts on %d nodes, seed %d", s.serial, s.nodes, s.seed)
	return nil
}

// populate returns once every agent has registered and applied the first config.
func (s *soak) populate(ctx context.Context) error {
	if err := s.allowPermits(ctx, s.ledger.permitBudget); err != nil {
		return err
	}
	if err := s.addNodes(ctx, s.nodes); err != nil {
		return err
	}
	if _, err := s.fleet.Await(ctx, "register", simulated.State.Reported); err != nil {
		return err
	}
	return s.rollOut(ctx, noFault)
}

func (s *soak) addNodes(ctx context.Context, count int) error {
	nodes := make([]*corev1.Node, count)
	for i := range nodes {
		nodes[i] = simulated.NewNode(s.created)
		s.created++
		s.ledger.joined(nodes[i].Name)
	}
	agents, err := s.fleet.Add(ctx, nodes...)
	if err != nil {
		return err
	}
	for _, agent := range agents {
		agent.Start(context.WithoutCancel(ctx), nil) // It outlives the rollout in which it joined.
	}
	return nil
}

// rollOut edits the config, causes the fault during the rollout, and checks the outcome.
func (s *soak) rollOut(ctx context.Context, f fault) error {
	s.serial++
	moment := 1 + s.random.IntN(s.nodes*6/10)
	revision, start := s.box.EtcdRevision(), time.Now()
	guarded := s.ledger.begin(ctx)
	err := s.drive(guarded, f, moment)
	for _, undo := range s.afterRollout {
		undo()
	}
	s.afterRollout = nil

	// The history often shows the first cause of a failure, so it is read even after an error.
	var summary string
	if ctx.Err() == nil {
		var auditErr error
		summary, auditErr = s.audit(ctx, revision, err == nil)
		err = errors.Join(err, auditErr)
	}
	if broken := s.ledger.broken(); broken != nil {
		err = broken
	}
	if err != nil {
		return fmt.Errorf("rollout %d (%s):\n%w", s.serial, f.name, err)
	}
	s.printf("rollout %2d  %-14s at node %4d  %5.1f s  %s", s.serial, f.name, moment, time.Since(start).Seconds(), summary)
	return nil
}

// drive causes the fault when the given number of nodes have the edit, and returns
// when all have reported.
func (s *soak) drive(ctx context.Context, f fault, moment int) error {
	config := simulated.NewConfig(configName, simulated.Document{Serial: s.serial, Bytes: configBytes}.Raw(), s.policy)
	if err := simulated.Apply(ctx, s.box, config); err != nil {
		return err
	}
	for s.ledger.reached() < moment {
		if simulated.Pause(ctx, 5*time.Millisecond); ctx.Err() != nil {
			return fmt.Errorf("waiting for the edit to reach %d nodes: %w", moment, context.Cause(ctx))
		}
	}
	if err := f.cause(s, ctx); err != nil {
		return err
	}
	ready, err := simulated.AwaitFinished(ctx, s.box, configName)
	if err != nil {
		return err
	}
	if ready.Status != metav1.ConditionTrue {
		s.ledger.violate(errFalseRollback, "the config is %s: %s", ready.Reason, ready.Message)
	}
	_, err = s.fleet.Await(ctx, "report", func(state simulated.State) bool {
		return state.Watching && state.Serial == s.serial && state.Reported() && state.AttemptID == ""
	})
	if err != nil {
		return err
	}
	return s.awaitUncordoned(ctx)
}
