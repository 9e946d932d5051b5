package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/internal/usage"
)

// connectProfilePerNode is a guess, because a profile's length is fixed before it starts.
const connectProfilePerNode = 3 * time.Millisecond

// profileChange makes a separate change, because profiling would slow down a timed one.
func (b *benchmark) profileChange(ctx context.Context) error {
	if !b.profiling() {
		return nil
	}
	b.progress("profiling a change into %s", b.profile)
	return b.profiled(ctx, "change", 0, time.Duration((b.result.ConvergeSeconds+1)*float64(time.Second)), func() error {
		_, err := b.timeChange(ctx, allAtOnce())
		return err
	})
}

func (b *benchmark) profiling() bool { return b.profile != "" && b.design == computed }

// profiled runs an action. With --profile, it saves what a replica and
// kube-apiserver do in the given time, and their heaps after that.
func (b *benchmark) profiled(ctx context.Context, name string, replica int, length time.Duration, action func() error) error {
	if !b.profiling() {
		return action()
	}
	if err := os.MkdirAll(b.profile, 0o750); err != nil {
		return err
	}
	var group errgroup.Group
	for process, config := range map[string]*rest.Config{"replica": b.box.Replica(replica).Config(), "kube-apiserver": b.box.Config()} {
		prefix := filepath.Join(b.profile, name+"-"+process)
		group.Go(func() error {
			cpu, err := usage.CPUProfile(ctx, config, length)
			if err != nil {
				return err
			}
			if err := os.WriteFile(prefix+"-cpu.pprof", cpu, 0o600); err != nil {
				return err
			}
			heap, err := usage.HeapProfile(ctx, config)
			if err != nil {
				return err
			}
			return os.WriteFile(prefix+"-heap.pprof", heap, 0o600)
		})
	}
	group.Go(func() error {
		return profileSelf(ctx, filepath.Join(b.profile, name+"-etcd-and-agents-cpu.pprof"), length)
	})
	group.Go(action)
	return group.Wait()
}

func profileSelf(ctx context.Context, file string, length time.Duration) error {
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return err
	}
	simulated.Pause(ctx, length)
	pprof.StopCPUProfile()
	return os.WriteFile(file, profile.Bytes(), 0o600)
}
