package network

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

// These name the handler's only resource in the engine's store.
const kindName, resourceName = "network", "node"

// record is what the engine stores as the original: all that the kernel cannot mark.
type record struct {
	Created  entries   `json:"created,omitempty"`
	Borrowed originals `json:"borrowed,omitempty"`
}

// networkKind is the engine's kind, for one call of the handler.
type networkKind struct {
	mode
	// reason is that of its failures.
	reason string
	// compareOnly is set if the step is only reported.
	compareOnly bool
	// touched is set once the step has started.
	touched bool
}

func newKind(request handler.Request, reason string) *networkKind {
	drift := request.Cause == handler.CauseDrift
	return &networkKind{reason: reason, mode: mode{
		nodeName: request.NodeName, drift: drift, bestEffort: request.Repair || request.Cause != handler.CauseChange,
	}}
}

func (k *networkKind) resource(want plan) engine.Resource {
	resource := engine.Want(k, resourceName, want, engine.PhaseNetwork)
	resource.HasParts = true
	return resource
}

func (*networkKind) Name() string { return kindName }

// Diff always returns a step to apply. Each part of that step looks at the kernel
// again, because it depends on the parts before it, and changes only what differs.
func (k *networkKind) Diff(_ context.Context, _ string, want plan, original *record) (engine.Step, record, error) {
	c := &change{mode: k.mode, want: want}
	if original != nil {
		c.created, c.borrowed = original.Created, original.Borrowed
	}
	// This comes before the listing, because loading the bonding module can create a link.
	if !k.compareOnly {
		if err := checkLinkTypes(want); err != nil {
			return engine.Step{}, record{}, k.failure(err)
		}
	}
	if err := c.check(); err != nil {
		return engine.Step{}, record{}, k.failure(err)
	}
	if err := c.refusals(); err != nil && !k.bestEffort {
		return engine.Step{}, record{}, k.failure(err)
	}
	c.created, c.borrowed = c.created.with(entriesOf(want)), c.withNewOriginals()

	step := engine.Step{
		Apply: func(context.Context) error {
			k.touched = true
			return k.failure(c.converge())
		},
		Remaining: record{entriesOf(want), c.borrowed.neededFor(want)},
	}
	var err error
	if k.compareOnly {
		step.Parts, err = c.compare()
	}
	return step, record{c.created, c.borrowed}, k.failure(err)
}

func (k *networkKind) Undo(ctx context.Context, name string, original record) (engine.Step, error) {
	step, _, err := k.Diff(ctx, name, plan{}, &original)
	step.Removes = true
	return step, err
}

// failure returns nil if err is nil.
func (k *networkKind) failure(err error) error {
	reason := k.reason
	switch {
	case err == nil:
		return nil
	case k.compareOnly:
		return fmt.Errorf("cannot be compared: %w", err)
	case errors.Is(err, errNoSuchLinkType):
		reason = handler.ReasonUnsupported
	case errors.Is(err, syscall.EPERM):
		err = fmt.Errorf("%w; the agent needs CAP_NET_ADMIN", err)
	}
	return &handler.Failure{Reason: reason, Summary: "cannot configure the network", Cause: err}
}
