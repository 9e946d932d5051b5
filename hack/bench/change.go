package main

import (
	"context"
	"os"
	"strings"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/internal/usage"
)

func (b *benchmark) timeChanges(ctx context.Context) error {
	if _, err := b.awaitQuiet(ctx); err != nil {
		return err
	}
	for run := range b.runs {
		c, err := b.timeChange(ctx, allAtOnce())
		if err != nil {
			return err
		}
		b.progress("run %d: delivered in %.2f s, converged in %.2f s, %.2f MB to etcd", run+1, c.DeliverSeconds, c.ConvergeSeconds, c.EtcdBytes/1e6)
		b.result.Runs = append(b.result.Runs, c)
	}
	b.result.change = medianChange(b.result.Runs)
	return nil
}

// timeChange edits the fleet's config, and returns once the cluster is quiet again.
func (b *benchmark) timeChange(ctx context.Context, rollout configv1alpha1.RolloutPolicy) (c change, err error) {
	b.serial++
	config := b.fleetConfig(b.serial, rollout)
	before, err := b.usages()
	if err != nil {
		return c, err
	}
	revision, heartbeats, start := b.box.EtcdRevision(), b.kubelets.Sent.Load(), time.Now()
	if err := simulated.Apply(ctx, b.box, config); err != nil {
		return c, err
	}
	if err := b.awaitReady(ctx, fleetName); err != nil {
		return c, err
	}
	ready := time.Since(start).Seconds()
	states, err := b.fleet.Await(ctx, "report", func(s simulated.State) bool { return s.Serial == b.serial && s.Reported() && s.AttemptID == "" })
	if err != nil {
		return c, err
	}
	c.HeartbeatsPerSecond = float64(b.kubelets.Sent.Load()-heartbeats) / time.Since(start).Seconds()
	c.DeliverSeconds = lastOf(start, states, func(s simulated.State) time.Time { return s.ReceivedAt })
	c.ConvergeSeconds = max(ready, lastOf(start, states, func(s simulated.State) time.Time { return s.ReportedAt }))

	// Work after Ready counts towards the cost, but not towards the time.
	if _, err := b.awaitQuiet(ctx); err != nil {
		return c, err
	}
	if c.CPUSeconds, err = b.cpuSince(before); err != nil {
		return c, err
	}
	writes, err := b.writesSince(ctx, revision)
	c.EtcdWrites, c.EtcdBytesByResource = float64(len(writes)), map[string]float64{}
	for _, write := range writes {
		size := float64(len(write.Key) + write.Bytes)
		c.EtcdBytes += size
		c.EtcdBytesByResource[resourceOf(write.Key)] += size
	}
	return c, err
}

// resourceOf reads /registry/<resource>/... and /registry/<group>/<resource>/...
func resourceOf(key string) string {
	first, rest, _ := strings.Cut(strings.TrimPrefix(key, "/registry/"), "/")
	if strings.Contains(first, ".") {
		first, _, _ = strings.Cut(rest, "/")
	}
	return first
}

// server names the replica that has the lease and the watches, or the operator.
const server = "server"

// usages returns what each running process has used.
func (b *benchmark) usages() (map[string]usage.Process, error) {
	pids := map[string]int{"kube-apiserver": b.box.Host().PID(), "etcd and agents": os.Getpid()}
	if b.design == stored {
		pids[server] = b.operator.PID()
	} else {
		pids[server] = b.box.Replica(0).PID()
		if second := b.box.Replica(1); second.Running() {
			pids["second replica"] = second.PID()
		}
	}
	usages := map[string]usage.Process{}
	for name, pid := range pids {
		var err error
		if usages[name], err = usage.OfProcess(pid); err != nil {
			return nil, err
		}
	}
	return usages, nil
}

func (b *benchmark) cpuSince(before map[string]usage.Process) (map[string]float64, error) {
	after, err := b.usages()
	seconds := map[string]float64{}
	for name := range before {
		seconds[name] = after[name].CPUSeconds - before[name].CPUSeconds
	}
	return seconds, err
}

// notePeakMemory must be called before a replica ends, and at the end.
func (b *benchmark) notePeakMemory(context.Context) error {
	var pids []int
	if b.operator != nil {
		pids = append(pids, b.operator.PID())
	}
	for _, replica := range b.box.Replicas() {
		if replica.Running() {
			pids = append(pids, replica.PID())
		}
	}
	for _, pid := range pids {
		used, err := usage.OfProcess(pid)
		if err != nil {
			return err
		}
		b.result.PeakMemoryBytes = max(b.result.PeakMemoryBytes, used.PeakBytes)
	}
	kubeAPIServer, err := usage.OfProcess(b.box.Host().PID())
	b.result.HostPeakMemoryBytes = kubeAPIServer.PeakBytes
	return err
}
