package network

import (
	"context"
	"errors"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

type networkHandler struct {
	dir    *state.Dir
	engine *engine.Engine
}

var _ handler.Differ = networkHandler{}

// New returns the handler, which works in the network namespace of its caller.
func New(dir *state.Dir, owners *engine.Owners) (handler.Handler, error) {
	return networkHandler{dir, engine.New(dir, owners)}, nil
}

func (networkHandler) Reversible() bool { return true }

func (h networkHandler) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	want, err := parseRequest(request)
	if err != nil {
		return nil, err
	}
	kind := newKind(request, handler.ReasonApplyFailed)
	if err := h.open(kind.bestEffort); err != nil {
		return nil, err
	}
	return nil, h.run(ctx, request, kind, kind.resource(want))
}

func (h networkHandler) Remove(ctx context.Context, request handler.Request) error {
	kind := newKind(request, handler.ReasonRemoveFailed)
	if err := h.open(kind.bestEffort); err != nil {
		return err
	}
	if _, found := h.record(); !found {
		// The marks in the kernel outlive a lost record. The engine reports a full disk.
		_ = h.setRecord(record{})
	}
	return h.run(ctx, request, kind)
}

func (h networkHandler) Diff(ctx context.Context, request handler.Request) ([]handler.Difference, error) {
	want, err := parseRequest(request)
	if err != nil {
		return nil, err
	}
	// It predicts what a repair would do.
	request.Cause = handler.CauseDrift
	kind := newKind(request, handler.ReasonApplyFailed)
	kind.compareOnly = true
	if err := h.open(kind.bestEffort); err != nil {
		return nil, err
	}
	return h.engine.Diff(ctx, []engine.Resource{kind.resource(want)}), nil
}

// Preview compares only for a disruptive component, because nothing else depends on it.
func (h networkHandler) Preview(ctx context.Context, request handler.Request, remove bool) (handler.Effect, error) {
	if remove || !request.Disruptive {
		return handler.Effect{Changes: true}, nil
	}
	differences, err := h.Diff(ctx, request)
	return handler.Effect{Changes: len(differences) > 0}, err
}

func (h networkHandler) run(ctx context.Context, request handler.Request, kind *networkKind, resources ...engine.Resource) error {
	if kind.bestEffort && request.Cause == handler.CauseChange {
		// The engine would stop a change on a full disk, and this one may have to reconnect the node.
		request.Cause = handler.CauseBoot
	}
	err := h.engine.Apply(ctx, request, engine.Plan{Resources: resources, Restorers: []engine.Restorer{engine.Restores(kind)}})
	if failure, ok := errors.AsType[*handler.Failure](err); ok {
		failure.Untouched = !kind.touched
	}
	return err
}

func parseRequest(request handler.Request) (plan, error) {
	want, err := parse(request.Config)
	if err != nil {
		return plan{}, &handler.Failure{Reason: handler.ReasonInvalidConfig, Summary: "the network config is not valid", Cause: err, Untouched: true}
	}
	return want, nil
}
