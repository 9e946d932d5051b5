package usage

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Process is what a process has used since it started.
type Process struct {
	CPUSeconds float64
	// PeakBytes is the most memory that was ever resident.
	PeakBytes uint64
}

// OfProcess reads a process's usage from the kernel.
func OfProcess(pid int) (Process, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Process{}, fmt.Errorf("read the usage of process %d, which needs Linux: %w", pid, err)
	}
	stat, err := process.Stat()
	if err != nil {
		return Process{}, err
	}
	status, err := process.NewStatus()
	return Process{CPUSeconds: stat.CPUTime(), PeakBytes: status.VmHWM}, err
}

// Runtime is the memory and the goroutines that a Go server retains.
type Runtime struct {
	// HeapBytes is the heap that survives a collection.
	HeapBytes int64
	// HistoryBytes is the server's estimate of its history for watches, which is part of that heap.
	HistoryBytes int64
	Goroutines   int64
}

// OfServer makes a replica collect its garbage, and reads its metrics.
func OfServer(ctx context.Context, config *rest.Config) (Runtime, error) {
	// The second collection empties the sync.Pools.
	for range 2 {
		if _, err := HeapProfile(ctx, config); err != nil {
			return Runtime{}, err
		}
	}
	metrics, err := get(ctx, config, "/metrics")
	if err != nil {
		return Runtime{}, err
	}
	var result Runtime
	for name, target := range map[string]*int64{
		"go_gc_heap_live_bytes": &result.HeapBytes, "nodeconfig_watch_history_bytes": &result.HistoryBytes, "go_goroutines": &result.Goroutines,
	} {
		_, after, _ := bytes.Cut(metrics, []byte("\n"+name+" "))
		text, _, _ := bytes.Cut(after, []byte("\n"))
		value, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			return Runtime{}, fmt.Errorf("read the metric %s: %w", name, err)
		}
		*target = int64(value)
	}
	return result, nil
}

// HeapProfile returns an API server's heap after a collection, for `go tool pprof`.
func HeapProfile(ctx context.Context, config *rest.Config) ([]byte, error) {
	return get(ctx, config, "/debug/pprof/heap?gc=1")
}

// CPUProfile returns what an API server does in the given time, in whole seconds.
func CPUProfile(ctx context.Context, config *rest.Config, length time.Duration) ([]byte, error) {
	return get(ctx, config, fmt.Sprint("/debug/pprof/profile?seconds=", max(1, int(length.Seconds()))))
}

func get(ctx context.Context, config *rest.Config, uri string) ([]byte, error) {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	body, err := client.CoreV1().RESTClient().Get().RequestURI(uri).SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", uri, err)
	}
	return body, nil
}
