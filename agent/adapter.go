package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	internal "nodeconfig.dev/nodeconfig/internal/agent"
	"nodeconfig.dev/nodeconfig/internal/agent/check"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/textformat"
)

const defaultTimeout = 30 * time.Second

func (c Component) adapt() (internal.Component, error) {
	base := adapter{c.Handler, cmp.Or(c.Timeout, defaultTimeout)}
	result := internal.Component{Settings: settings.Component{Name: c.Name, Disruption: settings.Disruption(c.Disruption), RefreshInterval: settings.Duration(c.RefreshInterval)}, Handler: base}
	differ, compares := c.Handler.(Differ)
	switch {
	case c.Handler == nil:
		return result, fmt.Errorf("component %s has no Handler", c.Name)
	case !v1alpha1.DisruptionReboot.Covers(c.Disruption):
		return result, fmt.Errorf("component %s has the unknown Disruption %q; use Drain, Reboot or none", c.Name, c.Disruption)
	case c.Timeout < 0 || c.RefreshInterval < 0:
		return result, fmt.Errorf("component %s has a negative duration", c.Name)
	case c.RepairDrift && !compares:
		return result, fmt.Errorf("component %s has RepairDrift, but its Handler has no Diff method", c.Name)
	case c.RepairDrift:
		result.Settings.Drift = settings.DriftRepair
	}
	if compares {
		result.Handler = differAdapter{base, differ}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Checks)) {
		if name == "" || name == "apiServer" || c.Checks[name] == nil {
			return result, fmt.Errorf("component %s cannot have the check %q; give it a function and another name", c.Name, name)
		}
		result.Checks = append(result.Checks, check.FromFunc(name, c.Checks[name]))
	}
	return result, nil
}

// adapter makes a Handler fit the internal interface, which is free to change.
type adapter struct {
	handler Handler
	timeout time.Duration
}

// Reversible is false: Remove may also remove what the node ran before the agent.
func (adapter) Reversible() bool { return false }

func (a adapter) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	return nil, a.call(ctx, request, handler.ReasonApplyFailed, a.handler.Apply)
}

func (a adapter) Remove(ctx context.Context, request handler.Request) error {
	return a.call(ctx, request, handler.ReasonRemoveFailed, a.handler.Remove)
}

func (a adapter) call(ctx context.Context, request handler.Request, reason string, method func(context.Context, Config) error) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	config, _, err := textformat.ResolveSecrets(request.Config, request.Secrets)
	refused := err != nil
	if err == nil {
		err = method(ctx, Config{NodeName: request.NodeName, JSON: config, Secrets: request.Secrets})
	}
	switch {
	case err == nil:
		return nil
	case refused || errors.Is(err, ErrInvalidConfig):
		return &handler.Failure{Reason: handler.ReasonInvalidConfig, Summary: "the handler refused the config", Cause: err, Untouched: true}
	}
	return &handler.Failure{Reason: reason, Summary: "the handler failed", Cause: err}
}

type differAdapter struct {
	adapter
	differ Differ
}

func (a differAdapter) Diff(ctx context.Context, request handler.Request) (differences []handler.Difference, err error) {
	err = a.call(ctx, request, handler.ReasonApplyFailed, func(ctx context.Context, config Config) error {
		found, err := a.differ.Diff(ctx, config)
		for _, d := range found {
			differences = append(differences, handler.Difference{Resource: cmp.Or(d.Resource, "component:"+request.Component), Message: d.Message, Diff: d.Diff})
		}
		return err
	})
	return differences, err
}
