package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

//go:embed copies.yaml
var copiesCRD string

// benchmark measures one design on its own sandbox.
type benchmark struct {
	settings
	design   string
	began    time.Time
	box      *sandbox.Sandbox
	fleet    *simulated.Fleet
	kubelets simulated.Kubelets
	// operator is the stored design's only process.
	operator *sandbox.Process
	// serial is the serial number of the fleet's latest config.
	serial int
	// applying, while locked, keeps agents from finishing an apply.
	applying sync.RWMutex
	result   result
}

func runBenchmark(ctx context.Context, s settings, design string) (_ *result, err error) {
	dir, err := os.MkdirTemp("", "nodeconfig-bench-")
	if err != nil {
		return nil, err
	}
	b := &benchmark{settings: s, design: design, began: time.Now(), serial: 1}
	defer func() {
		if err == nil {
			err = os.RemoveAll(dir)
		} else {
			err = fmt.Errorf("%s: %w; the logs are in %s", design, err, dir)
		}
	}()

	b.progress("starting a sandbox")
	b.box, err = sandbox.Start(ctx, sandbox.Options{
		Dir: dir, NoServer: design == stored, Replicas: 2,
		HostArgs: []string{
			"--etcd-compaction-interval=0",   // Writes are counted from etcd's history.
			"--feature-gates=WatchList=true", // Agents need it for stored copies, and 1.33 has it off.
		},
	})
	if err != nil {
		return nil, err
	}
	defer b.box.Stop()
	b.fleet = simulated.NewFleet(b.box, simulated.Options{
		NoHeartbeats: design == stored || b.silent(agentBeats),
		Others:       b.otherComponents(),
		Apply: func(context.Context, string) {
			b.applying.RLock()
			defer b.applying.RUnlock()
		},
	})
	defer b.fleet.Stop()

	if err := b.populate(ctx); err != nil {
		return nil, err
	}
	return &b.result, b.withHeartbeats(ctx, b.connect, b.addPolicy, b.timeChanges, b.profileChange, b.measureExtras, b.notePeakMemory)
}

// withHeartbeats runs the steps in order, while every Node's kubelet sends heartbeats.
func (b *benchmark) withHeartbeats(ctx context.Context, steps ...func(context.Context) error) error {
	var nodes []string
	for _, agent := range b.fleet.Agents() {
		nodes = append(nodes, agent.Name)
	}
	ctx, stop := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	if !b.silent(kubeletBeats) {
		group.Go(func() error { return b.kubelets.Run(ctx, b.box, nodes) })
	}
	group.Go(func() error {
		for _, step := range steps {
			if err := step(ctx); err != nil {
				return err
			}
		}
		stop()
		return nil
	})
	defer stop()
	return group.Wait()
}

func (b *benchmark) addPolicy(ctx context.Context) error {
	if !b.Policy || b.design != computed {
		return nil
	}
	return b.createAndWait(ctx, "Ready", fmt.Sprintf(
		`{"apiVersion": "config.nodeconfig.dev/v1alpha1", "kind": "ComponentPolicy", "metadata": {"name": %q}}`, simulated.Component))
}

func (b *benchmark) createAndWait(ctx context.Context, condition, manifest string) error {
	for _, args := range [][]string{{"create", "-f", "-"}, {"wait", "--for=condition=" + condition, "--timeout=2m", "-f", "-"}} {
		kubectl := b.box.KubectlCommand(ctx, args...)
		kubectl.Stdin = strings.NewReader(manifest)
		if output, err := kubectl.CombinedOutput(); err != nil {
			return fmt.Errorf("kubectl %s: %w\n%s", args[0], err, output)
		}
	}
	return nil
}

// progress also prints the server's peak memory, to show which step caused it.
func (b *benchmark) progress(format string, args ...any) {
	if b.box != nil {
		_ = b.notePeakMemory(context.Background()) // The benchmark's last step reports any error.
	}
	fmt.Fprintf(os.Stderr, "%-8s %4.0f s %5d MiB  %s\n", b.design, time.Since(b.began).Seconds(), b.result.PeakMemoryBytes>>20, fmt.Sprintf(format, args...))
}

// populate returns once every node has a NodeConfig with the first configs.
func (b *benchmark) populate(ctx context.Context) error {
	if b.design == computed {
		// The first replica gets the lease and every watch, which is the worst case
		// for its memory and for its death.
		if err := b.box.Replica(1).Stop(ctx); err != nil {
			return err
		}
	}
	b.progress("creating %d Nodes and %d configs", b.Nodes, b.Configs)
	if _, err := b.fleet.Add(ctx, b.nodes()...); err != nil {
		return err
	}
	configs := b.configs()
	for _, config := range configs {
		if err := simulated.Apply(ctx, b.box, config); err != nil {
			return err
		}
	}
	if b.design == stored {
		return b.startOperator(ctx)
	}
	for _, config := range configs {
		if err := b.awaitReady(ctx, config.Name); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) startOperator(ctx context.Context) error {
	if err := b.createAndWait(ctx, "Established", copiesCRD); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// The operator runs as the admin, so it bypasses both RBAC and priority and fairness.
	if b.operator, err = b.box.StartProgram("operator", self, "operator", b.box.Kubeconfig()); err != nil {
		return err
	}
	for b.operator.Running() {
		list, err := b.box.Client.NodeconfigV1alpha1().NodeConfigs().List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		count := len(list.Items)
		if list.RemainingItemCount != nil {
			count += int(*list.RemainingItemCount)
		}
		if count == b.Nodes {
			return nil
		}
		simulated.Pause(ctx, 500*time.Millisecond)
	}
	return fmt.Errorf("the operator has ended:\n%s", sandbox.Tail(b.operator.LogFile(), 15))
}

// connect starts every agent at once, and returns when all have registered.
func (b *benchmark) connect(ctx context.Context) error {
	if _, err := b.awaitQuiet(ctx); err != nil {
		return err
	}
	mayReport := make(chan struct{})
	if err := b.profiled(ctx, "connect", 0, time.Duration(b.Nodes)*connectProfilePerNode, func() error {
		before, err := b.usages()
		if err != nil {
			return err
		}
		agents, start := b.fleet.Agents(), time.Now()
		for _, agent := range agents {
			agent.Start(ctx, mayReport)
		}
		if b.result.ConnectSeconds, err = b.awaitConnected(ctx, start); err != nil {
			return err
		}
		b.result.ConnectCPUSeconds, err = b.cpuSince(before)
		return err
	}); err != nil {
		return err
	}
	b.progress("connected in %.2f s; registering", b.result.ConnectSeconds)
	close(mayReport)
	if _, err := b.fleet.Await(ctx, "register", func(s simulated.State) bool { return s.Serial == b.serial && s.Reported() && s.OthersReported }); err != nil {
		return err
	}
	if b.design == computed && b.replicas == 2 {
		if err := b.startReplica(ctx, 1); err != nil {
			return err
		}
	}
	return b.awaitReady(ctx, fleetName)
}

// awaitConnected returns how long after start the last agent opened a new watch.
func (b *benchmark) awaitConnected(ctx context.Context, start time.Time) (float64, error) {
	states, err := b.fleet.Await(ctx, "connect", func(s simulated.State) bool { return s.Watching && s.ConnectedAt.After(start) })
	return lastOf(start, states, func(s simulated.State) time.Time { return s.ConnectedAt }), err
}

func lastOf(start time.Time, states []simulated.State, when func(simulated.State) time.Time) (seconds float64) {
	for _, state := range states {
		seconds = max(seconds, when(state).Sub(start).Seconds())
	}
	return seconds
}

// startReplica leaves the APIService alone, unlike Replica.Start, so it causes no write of its own.
func (b *benchmark) startReplica(ctx context.Context, index int) error {
	replica := b.box.Replica(index)
	if err := replica.Process.Start(); err != nil {
		return err
	}
	return replica.AwaitReady(ctx)
}

func (b *benchmark) awaitReady(ctx context.Context, name string) error {
	ready, err := simulated.AwaitFinished(ctx, b.box, name)
	if err == nil && ready.Status != metav1.ConditionTrue {
		return fmt.Errorf("the ClusterConfig %s has stalled: %s: %s", name, ready.Reason, ready.Message)
	}
	return err
}

// writesSince lists etcd's writes after a revision, except heartbeats: those of Leases and Nodes.
func (b *benchmark) writesSince(ctx context.Context, revision int64) ([]sandbox.EtcdWrite, error) {
	writes, err := b.box.EtcdWritesSince(ctx, revision)
	return slices.DeleteFunc(writes, func(write sandbox.EtcdWrite) bool {
		return slices.Contains([]string{"leases", "masterleases", "minions"}, resourceOf(write.Key))
	}), err
}

// quietPeriod is longer than the reconciler delays any write.
const quietPeriod = 3 * time.Second

// awaitQuiet waits until the writes have ended, and returns etcd's revision.
func (b *benchmark) awaitQuiet(ctx context.Context) (int64, error) {
	for ctx.Err() == nil {
		revision := b.box.EtcdRevision()
		simulated.Pause(ctx, quietPeriod)
		if writes, err := b.writesSince(ctx, revision); err != nil || len(writes) == 0 {
			return revision, err
		}
	}
	return 0, fmt.Errorf("waiting for writes to end: %w", context.Cause(ctx))
}
