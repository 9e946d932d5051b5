package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
)

// extras are the measurements that only the computed design has. The last two kill
// replicas, so the order matters.
var extras = []struct {
	name    string
	measure func(*benchmark, context.Context) error
}{
	{"broadcast", (*benchmark).timeBroadcast},
	{"gradual", (*benchmark).timeGradualRollout},
	{"list", (*benchmark).timeList},
	{"diff", (*benchmark).timeDiff},
	{"relabel", (*benchmark).timeRelabel},
	{"idle", (*benchmark).countIdleWrites},
	{"failover", (*benchmark).timeFailover},
	{"restart", (*benchmark).timeRestart},
}

func extraNames() (names []string) {
	for _, extra := range extras {
		names = append(names, extra.name)
	}
	return names
}

func (b *benchmark) measureExtras(ctx context.Context) error {
	for _, extra := range extras {
		if b.design == computed && b.measures(extra.name) {
			b.progress("measuring %s", extra.name)
			if err := extra.measure(b, ctx); err != nil {
				return fmt.Errorf("%s: %w", extra.name, err)
			}
		}
	}
	return nil
}

// holdApplying keeps agents from finishing an apply until the first call of finish.
func (b *benchmark) holdApplying() (finish func()) {
	b.applying.Lock()
	return sync.OnceFunc(b.applying.Unlock)
}

// timeBroadcast times delivery without competing reports: agents finish applying
// only when all of them have the config.
func (b *benchmark) timeBroadcast(ctx context.Context) error {
	finishApplying := b.holdApplying()
	defer finishApplying()
	serial := b.serial + 1
	go func() {
		_, _ = b.fleet.Await(ctx, "receive", func(s simulated.State) bool { return s.Serial == serial }) // timeChange returns the same error.
		finishApplying()
	}()
	c, err := b.timeChange(ctx, allAtOnce())
	b.result.BroadcastSeconds = &c.DeliverSeconds
	return err
}

func (b *benchmark) timeGradualRollout(ctx context.Context) error {
	c, err := b.timeChange(ctx, gradually())
	b.result.Gradual = &c
	return err
}

// timeRuns returns the median time of an action that changes nothing.
func (b *benchmark) timeRuns(action func() error) (*float64, error) {
	var seconds []float64
	for range b.runs {
		start := time.Now()
		if err := action(); err != nil {
			return nil, err
		}
		seconds = append(seconds, time.Since(start).Seconds())
	}
	return new(median(seconds)), nil
}

func (b *benchmark) timeList(ctx context.Context) (err error) {
	b.result.ListSeconds, err = b.timeRuns(func() error {
		list, err := b.box.Client.NodeconfigV1alpha1().NodeConfigs().List(ctx, metav1.ListOptions{})
		if err == nil && len(list.Items) != b.Nodes {
			return fmt.Errorf("the list has %d of %d nodes", len(list.Items), b.Nodes)
		}
		return err
	})
	return err
}

// timeDiff previews an edit that changes every node.
func (b *benchmark) timeDiff(ctx context.Context) error {
	manifest, err := json.Marshal(b.fleetConfig(b.serial+1, allAtOnce()))
	if err != nil {
		return err
	}
	file := b.box.Path("edit.json")
	if err := os.WriteFile(file, manifest, 0o600); err != nil {
		return err
	}
	b.result.DiffSeconds, err = b.timeRuns(func() error {
		output, err := b.box.KubectlCommand(ctx, "nodeconfig", "diff", "-f", file).CombinedOutput()
		// Like kubectl diff, it exits with 1 when there are differences.
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
			err = nil
		}
		if err != nil || !bytes.Contains(output, []byte("serial")) {
			return errors.Join(fmt.Errorf("kubectl nodeconfig diff did not show the edit:\n%.2000s", output), err)
		}
		return nil
	})
	return err
}

// idlePeriod is how long a cluster is left alone to see whether anything writes.
const idlePeriod = 10 * time.Second

func (b *benchmark) countIdleWrites(ctx context.Context) (err error) {
	b.result.IdleWrites, err = b.countWritesAfterIdling(ctx, b.box.EtcdRevision())
	return err
}

func (b *benchmark) countWritesAfterIdling(ctx context.Context, revision int64) (*int, error) {
	simulated.Pause(ctx, idlePeriod)
	writes, err := b.writesSince(ctx, revision)
	for _, write := range writes[:min(len(writes), 10)] {
		b.progress("written: %s", write.Key)
	}
	return new(len(writes)), errors.Join(err, context.Cause(ctx))
}

// failoverTimeout is the node timeout of the rollout that a failover interrupts.
const failoverTimeout = 30

// timeFailover kills the replica that has the lease and every watch, while a
// tenth of the nodes hold a slot. They report once all agents are back.
func (b *benchmark) timeFailover(ctx context.Context) error {
	if err := b.startReplica(ctx, 1); err != nil {
		return err
	}
	config := simulated.NewConfig("failover", &runtime.RawExtension{Raw: []byte(`{"failover":true}`)}, allAtOnce())
	config.Spec.Rollout.NodeTimeoutSeconds = new(int32(failoverTimeout))
	holders := b.fleet.Agents()[:min(max(1, b.Nodes/10), 500)]
	for _, agent := range holders {
		config.Spec.NodeNames = append(config.Spec.NodeNames, agent.Name)
	}
	finishApplying := b.holdApplying()
	defer finishApplying()
	if err := simulated.Apply(ctx, b.box, config); err != nil {
		return err
	}
	for _, agent := range holders {
		if _, err := agent.Await(ctx, "get a slot", func(s simulated.State) bool { return s.AttemptID != "" }); err != nil {
			return err
		}
	}
	if err := b.notePeakMemory(ctx); err != nil {
		return err
	}

	var seconds float64
	if err := b.profiled(ctx, "reconnect", 1, time.Duration(b.Nodes)*connectProfilePerNode, func() (err error) {
		start := time.Now()
		b.box.Replica(0).Kill()
		seconds, err = b.awaitConnected(ctx, start)
		return err
	}); err != nil {
		return err
	}
	b.progress("reconnected in %.2f s; waiting for the new leader", seconds)
	finishApplying()
	if _, err := simulated.AwaitFinished(ctx, b.box, config.Name); err != nil {
		return err
	}
	finished, err := b.box.Client.ConfigV1alpha1().ClusterConfigs().Get(ctx, config.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if finished.Status.Nodes == nil {
		return errors.New("the interrupted rollout's status counts no nodes")
	}
	b.result.ReconnectSeconds, b.result.FalseFailures = &seconds, new(int(finished.Status.Nodes.Failed))
	return nil
}

// timeRestart kills the leader as soon as a new process is ready to take over.
func (b *benchmark) timeRestart(ctx context.Context) error {
	revision, err := b.awaitQuiet(ctx)
	if err != nil {
		return err
	}
	leader, err := b.box.Leader(ctx)
	if err != nil {
		return err
	}
	if err := b.notePeakMemory(ctx); err != nil {
		return err
	}
	successor := b.box.Replica(1 - leader.Index)
	if err := successor.Stop(ctx); err != nil {
		return err
	}
	if err := b.startReplica(ctx, successor.Index); err != nil {
		return err
	}
	start := time.Now()
	leader.Kill()
	seconds, err := b.awaitConnected(ctx, start)
	if err != nil {
		return err
	}
	if _, err := b.box.Leader(ctx); err != nil {
		return err
	}
	b.result.StartOverSeconds = &seconds
	b.result.RestartWrites, err = b.countWritesAfterIdling(ctx, revision)
	return err
}
