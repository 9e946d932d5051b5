package host

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/unit"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// Handler is the handler of one host component.
type Handler struct {
	// root has no symbolic link in it.
	root    string
	allow   bounds
	timeout time.Duration
	dir     *state.Dir
	engine  *engine.Engine
	// Systemd is the service manager of the root.
	Systemd *unit.Systemd

	// rendered is the result for renderedFor, which every refresh asks for again.
	rendered    *hostconfig.Host
	renderedFor handler.Request
	watched     []string
}

var (
	_ handler.Handler   = &Handler{}
	_ handler.Differ    = &Handler{}
	_ handler.Watcher   = &Handler{}
	_ handler.Previewer = &Handler{}
	_ handler.Noter     = &Handler{}
)

// New returns the handler. It keeps the originals of what it changes in dir.
func New(spec settings.HostHandler, dir *state.Dir, owners *engine.Owners) (*Handler, error) {
	root, err := filepath.Abs(spec.Root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, fmt.Errorf("host.root: %w; create the directory", err)
	}
	stateRoot, err := filepath.EvalSymlinks(filepath.Dir(dir.Path("")))
	if err != nil {
		return nil, err
	}
	timeout := time.Duration(spec.Timeout)
	return &Handler{
		root: root, allow: bounds{Allow: spec.Allow, stateRoot: stateRoot}, timeout: timeout, dir: dir,
		engine: engine.New(dir, owners), Systemd: &unit.Systemd{Root: root, Timeout: timeout},
	}, nil
}

// Reversible is true, because every original is put back.
func (h *Handler) Reversible() bool { return true }

// Notes says what the latest change could not keep or put back.
func (h *Handler) Notes() []string { return h.engine.Notes() }

// Watched returns the paths of the latest comparison.
func (h *Handler) Watched() []string { return h.watched }

// Apply changes only what differs, also if the request asks for a repair.
func (h *Handler) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	if err := h.engine.Open(); err != nil {
		return nil, err
	}
	p := h.newPlanner(request)
	refused := p.addConfig(ctx)
	if refused != nil && request.Cause != handler.CauseRollback && request.Cause != handler.CauseBoot {
		return nil, refused
	}
	// One resource that no longer fits the node must not keep the rest from being restored.
	plan := p.plan()
	plan.Partial = refused != nil
	return nil, cmp.Or(h.engine.Apply(ctx, request, plan), refused)
}

// Remove puts every resource back, and does not need the config for that.
func (h *Handler) Remove(ctx context.Context, request handler.Request) error {
	if err := h.engine.Open(); err != nil {
		return err
	}
	return h.engine.Apply(ctx, request, h.newPlanner(request).plan())
}

// Preview says whether a change needs a permit.
func (h *Handler) Preview(ctx context.Context, request handler.Request, remove bool) (handler.Effect, error) {
	err := h.engine.Open()
	p := h.newPlanner(request)
	if err == nil && !remove {
		err = p.addConfig(ctx)
	}
	if err != nil {
		return handler.Effect{}, err
	}
	return h.engine.Preview(ctx, request, p.plan())
}

// Diff compares every resource, whether it is observed or enforced.
func (h *Handler) Diff(ctx context.Context, request handler.Request) ([]handler.Difference, error) {
	request.Cause = handler.CauseDrift
	p := h.newPlanner(request)
	if err := p.addConfig(ctx); err != nil {
		return nil, err
	}
	h.watched = p.watched
	return append(p.skipped, h.engine.Diff(ctx, p.resources)...), nil
}

// Checks returns the checks of a config. It has none if Apply would refuse one of them.
func (h *Handler) Checks(request handler.Request) []settings.Check {
	config, err := h.render(request)
	if err != nil {
		return nil
	}
	var checks []settings.Check
	for _, c := range config.Checks {
		if h.allow.program(c.Command) != nil {
			return nil
		}
		check := settings.Check{
			// The prefix keeps the name apart from those in the agent's file.
			Name: "checks." + c.Name, Command: c.Command, UnitActive: c.UnitActive,
			Timeout: settings.Duration(c.Timeout), Retries: c.Retries, RetryInterval: settings.Duration(c.RetryInterval),
		}
		switch {
		case c.APIServer:
			check.APIServer = &settings.APIServerCheck{}
		case c.TCPAddress != "":
			check.TCP = &settings.TCPCheck{Address: c.TCPAddress}
		case c.HTTPURL != "":
			check.HTTP = &settings.HTTPCheck{URL: c.HTTPURL}
		case c.InterfaceUp != nil:
			check.InterfaceUp = &settings.InterfaceUpCheck{Names: c.InterfaceUp}
		}
		checks = append(checks, check.WithDefaults())
	}
	return checks
}

func (h *Handler) render(request handler.Request) (*hostconfig.Host, error) {
	if h.rendered != nil && bytes.Equal(request.Config, h.renderedFor.Config) && maps.EqualFunc(request.Secrets, h.renderedFor.Secrets, bytes.Equal) {
		return h.rendered, nil
	}
	config, err := hostconfig.Render(request.Config, hostconfig.Inputs{NodeName: request.NodeName, Component: request.Component, Secrets: request.Secrets})
	if err != nil {
		return nil, &handler.Failure{Reason: handler.ReasonInvalidConfig, Summary: "the host config is not valid", Cause: err, Untouched: true}
	}
	h.rendered, h.renderedFor = config, request
	return config, nil
}
