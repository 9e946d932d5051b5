package check

import (
	"context"
	"errors"
	"sync"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// Check is one test of the node's health.
type Check struct {
	Name string
	// Definition is set for a check that a config brings. It changes when the check does.
	Definition string
	// APIServer is true for the check of the connection to kube-apiserver.
	APIServer bool
	// Probe is one try.
	Probe         Probe
	Retries       int
	RetryInterval time.Duration
	// Urgent makes RunAll return as soon as this check has failed.
	Urgent bool
}

// Probe returns nil if the node is healthy. The request holds the config that
// the node should be running, or an empty object.
type Probe func(context.Context, handler.Request) error

// Node is what checks can ask about the node.
type Node struct {
	// Ping makes a request to kube-apiserver.
	Ping       func(context.Context) error
	UnitActive func(ctx context.Context, unit string) error
}

// New returns the check that spec describes.
func New(spec settings.Check, node Node) Check {
	timeout := time.Duration(spec.Timeout)
	var probe Probe
	switch {
	case spec.APIServer != nil:
		probe = withTimeout(timeout, node.Ping)
	case spec.TCP != nil:
		probe = withTimeout(timeout, func(ctx context.Context) error { return dial(ctx, spec.TCP.Address) })
	case spec.HTTP != nil:
		probe = withTimeout(timeout, func(ctx context.Context) error { return get(ctx, spec.HTTP.URL) })
	case spec.InterfaceUp != nil:
		probe = func(context.Context, handler.Request) error { return interfacesUp(spec.InterfaceUp.Names) }
	case spec.UnitActive != "":
		probe = withTimeout(timeout, func(ctx context.Context) error { return node.UnitActive(ctx, spec.UnitActive) })
	default:
		probe = command(spec.Command, timeout)
	}
	return withProbe(spec, probe)
}

// FromFunc returns a check with the default timing.
func FromFunc(name string, probe func(context.Context) error) Check {
	spec := settings.Check{Name: name}.WithDefaults()
	return withProbe(spec, withTimeout(time.Duration(spec.Timeout), probe))
}

func withProbe(spec settings.Check, probe Probe) Check {
	return Check{
		Name:          spec.Name,
		APIServer:     spec.APIServer != nil,
		Probe:         probe,
		Retries:       *spec.Retries,
		RetryInterval: time.Duration(spec.RetryInterval),
	}
}

// Run returns nil at the first try that passes, or else the last try's error.
func (c Check) Run(ctx context.Context, request handler.Request) error {
	for try := 0; ; try++ {
		err := c.Probe(ctx, request)
		if err == nil || try >= c.Retries {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(c.RetryInterval):
		}
	}
}

var errUrgent = errors.New("an urgent check has failed")

// Failed is a check that did not pass.
type Failed struct {
	Check
	Err error
}

// RunAll runs the checks in parallel, and returns those that failed, in order. When
// an urgent check fails, those that have not finished are stopped and left out.
func RunAll(ctx context.Context, checks []Check, request handler.Request) []Failed {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	errs := make([]error, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			err := check.Run(ctx, request)
			if errors.Is(context.Cause(ctx), errUrgent) {
				return
			}
			errs[i] = err
			if err != nil && check.Urgent {
				stop(errUrgent)
			}
		})
	}
	running.Wait()

	var failed []Failed
	for i, err := range errs {
		if err != nil {
			failed = append(failed, Failed{checks[i], err})
		}
	}
	return failed
}
