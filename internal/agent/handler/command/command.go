package command

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// New returns the handler. It is a handler.Discoverer if spec has a details command.
func New(spec settings.CommandHandler, dir *state.Dir) handler.Handler {
	base := commands{spec: spec, dir: dir}
	if spec.Details != nil {
		return discoverer{base}
	}
	return base
}

type commands struct {
	spec settings.CommandHandler
	dir  *state.Dir
}

var _ handler.Differ = commands{}

func (c commands) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	output, private, err := c.run(ctx, c.spec.Apply, request, handler.ReasonApplyFailed, "the apply command failed")
	if private {
		return nil, err
	}
	return output, err
}

func (c commands) Remove(ctx context.Context, request handler.Request) error {
	if c.spec.Remove == nil {
		return nil
	}
	_, _, err := c.run(ctx, c.spec.Remove, request, handler.ReasonRemoveFailed, "the remove command failed")
	return err
}

// Reversible is false: a remove command may also remove what the node ran
// before the agent was installed.
func (commands) Reversible() bool { return false }

// Diff follows the exit status of diff(1): 0 for no difference, 1 for some, and more for an error.
func (c commands) Diff(ctx context.Context, request handler.Request) ([]handler.Difference, error) {
	if c.spec.Diff == nil {
		return nil, nil
	}
	output, private, err := c.run(ctx, c.spec.Diff, request, handler.ReasonApplyFailed, "the diff command failed")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		return nil, err
	}
	difference := handler.Difference{Resource: "command:" + request.Component, Message: "the diff command finds a difference"}
	if !private {
		difference.Diff = string(output)
	}
	return []handler.Difference{difference}, nil
}

// run also reports whether the command was given a secret.
func (c commands) run(ctx context.Context, argv []string, request handler.Request, reason, summary string) (output []byte, private bool, err error) {
	request.Config, private, err = textformat.ResolveSecrets(request.Config, request.Secrets)
	if err != nil {
		return nil, false, &handler.Failure{Reason: handler.ReasonInvalidConfig, Summary: "cannot put the secrets into the config", Cause: err, Untouched: true}
	}
	command := process.Command{
		Argv: argv, Stdin: request.Stdin(), Env: request.Env(), Mask: request.Mask,
		Timeout: time.Duration(c.spec.Timeout), PIDFile: c.dir.Path(state.PIDFile),
	}
	if private {
		command.PrivateLog = c.dir.Path(state.PrivateLog)
	}
	output, err = command.Run(ctx)
	if err != nil {
		return output, private, &handler.Failure{Reason: reason, Summary: summary, Cause: err, Untouched: errors.Is(err, process.ErrNotStarted)}
	}
	return output, private, nil
}

type discoverer struct{ commands }

var _ handler.Discoverer = discoverer{}

// Discover returns the output even if the command was given a secret, because to
// report is its only purpose. The caller masks it.
func (d discoverer) Discover(ctx context.Context, request handler.Request) ([]byte, error) {
	output, _, err := d.run(ctx, d.spec.Details, request, handler.ReasonApplyFailed, "the details command failed")
	return output, err
}
