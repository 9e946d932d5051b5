package host

import (
	"context"
	"errors"
	"fmt"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/unit"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

var _ engine.Actor = &planner{}

// Plan refuses a restart or a reload on a node without systemd.
func (p *planner) Plan(ctx context.Context, action engine.Action) (engine.Action, error) {
	switch {
	case action.Verb != engine.Restart && action.Verb != engine.Reload:
		return action, nil
	case p.Systemd.Running():
		return p.jobs.Plan(ctx, action)
	case p.root == "/":
		return action, p.unsupported()
	}
	return action, nil
}

// Run checks the bounds again, because the action may be from an earlier config and
// an earlier file of the agent.
func (p *planner) Run(ctx context.Context, action engine.Action) error {
	var err error
	switch {
	case action.Verb == engine.Run && p.allow.program(action.Args) != nil:
		return engine.Note("is skipped, because allow.programs no longer has it")
	case action.Verb == engine.Run:
		err = p.command(ctx, action.Args, action.Private)
	case !p.Systemd.Running() && action.Verb == engine.ReloadManager:
	case !p.Systemd.Running():
		return engine.Notef("is skipped, because no systemd runs in %s", p.root)
	case action.Verb == engine.ReloadManager:
		err = p.Systemd.Reload(ctx)
	default:
		if _, err := p.unitID(ctx, action.Args[0]); err != nil && !p.jobs.Named[action.Args[0]] {
			return engine.Note("is skipped, because allow.units no longer has it")
		} else if err != nil {
			return err
		}
		err = p.jobs.Run(ctx, action)
	}
	if err != nil {
		return &handler.Failure{Reason: handler.ReasonReloadFailed, Summary: "an onChange action failed", Cause: fmt.Errorf("%s: %w", action, err)}
	}
	return nil
}

func (p *planner) command(ctx context.Context, argv []string, private bool, env ...string) error {
	command := process.Command{
		Argv: argv, Env: append(p.request.Env(), env...), Timeout: p.timeout, PIDFile: p.dir.Path(state.PIDFile), Mask: p.request.Mask,
	}
	if private {
		command.PrivateLog = p.dir.Path(state.PrivateLog)
	}
	_, err := command.Run(ctx)
	return err
}

// kmod never runs for another root, because it would change this machine's kernel.
func (p *planner) kmod(ctx context.Context, argv ...string) error {
	if p.root != "/" {
		return &handler.Failure{Reason: handler.ReasonUnsupported, Summary: "modules can be loaded and unloaded only if host.root is /"}
	}
	err := p.command(ctx, argv, false)
	if errors.Is(err, process.ErrNotStarted) {
		return fmt.Errorf("%w; install kmod on the node", err)
	}
	return err
}

func (p *planner) unsupported() error {
	return &handler.Failure{
		Reason: handler.ReasonUnsupported, Summary: "the config names units", Cause: fmt.Errorf("%w in %s", unit.ErrNoSystemd, p.root), Untouched: true,
	}
}
