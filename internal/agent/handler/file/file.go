package file

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/process"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

type fileHandler struct {
	spec   settings.FileHandler
	render Renderer
	dir    *state.Dir
	engine *engine.Engine
	// watched has the path, and every link on the way to the file.
	watched []string
}

var (
	_ handler.Differ    = &fileHandler{}
	_ handler.Watcher   = &fileHandler{}
	_ handler.Previewer = &fileHandler{}
	_ handler.Noter     = &fileHandler{}
)

// New returns the handler. It keeps the file that it replaces in dir.
func New(spec settings.FileHandler, dir *state.Dir, owners *engine.Owners) (handler.Handler, error) {
	render, err := NewRenderer(spec)
	if err != nil {
		return nil, err
	}
	spec.Path, err = filepath.Abs(spec.Path)
	if err != nil {
		return nil, err
	}
	h := &fileHandler{spec: spec, render: render, dir: dir, engine: engine.New(dir, owners)}
	_ = h.open() // It claims the file. The first change reports an error.
	return h, nil
}

func (h *fileHandler) Reversible() bool  { return true }
func (h *fileHandler) Notes() []string   { return h.engine.Notes() }
func (h *fileHandler) Watched() []string { return h.watched }

var reload = []engine.Action{{Verb: engine.Reload}}

func (h *fileHandler) Apply(ctx context.Context, request handler.Request) ([]byte, error) {
	if err := h.open(); err != nil {
		return nil, err
	}
	plan := h.emptyPlan(request)
	var err error
	plan.Resources, err = h.resources(request)
	if err != nil {
		return nil, err
	}
	if request.Repair {
		plan.Always = reload
	}
	return nil, h.engine.Apply(ctx, request, plan)
}

func (h *fileHandler) Remove(ctx context.Context, request handler.Request) error {
	if err := h.open(); err != nil || h.engine.Empty() {
		return err
	}
	plan := h.emptyPlan(request)
	plan.Always = reload
	return h.engine.Apply(ctx, request, plan)
}

func (h *fileHandler) Preview(ctx context.Context, request handler.Request, remove bool) (handler.Effect, error) {
	err := h.open()
	plan := h.emptyPlan(request)
	if err == nil && !remove {
		plan.Resources, err = h.resources(request)
	}
	if err != nil {
		return handler.Effect{}, err
	}
	return h.engine.Preview(ctx, request, plan)
}

func (h *fileHandler) Diff(ctx context.Context, request handler.Request) ([]handler.Difference, error) {
	resources, err := h.resources(request)
	if err != nil {
		return nil, err
	}
	return h.engine.Diff(ctx, resources), nil
}

func (h *fileHandler) kind(request handler.Request) fsentry.Kind {
	return fsentry.Kind{State: h.dir, Root: rootOf(h.spec.Path), Rollback: request.Cause == handler.CauseRollback}
}

func (h *fileHandler) emptyPlan(request handler.Request) engine.Plan {
	return engine.Plan{Restorers: []engine.Restorer{engine.Restores(h.kind(request))}, Actor: reloader{h, request}}
}

// resources returns the file that the path leads to, and the directories that it needs.
func (h *fileHandler) resources(request handler.Request) ([]engine.Resource, error) {
	content, err := h.render(request)
	if err != nil {
		return nil, untouchedFailure(handler.ReasonInvalidConfig, "cannot render "+h.spec.Path, err)
	}
	path, via, err := resolve(h.spec.Path)
	if err != nil {
		return nil, untouchedFailure(handler.ReasonApplyFailed, "cannot read "+h.spec.Path, err)
	}
	h.watched = append(via, path)

	want := fsentry.Want{Type: fsentry.File, Content: content, Secret: UsesSecret(h.spec, request)}
	if h.spec.Mode != 0 {
		want.Mode = new(fs.FileMode(h.spec.Mode))
	}
	if h.spec.Validate != nil {
		want.Validate = func(ctx context.Context, staged string) error {
			if err := h.run(ctx, h.spec.Validate, staged, request); err != nil {
				return untouchedFailure(handler.ReasonValidationFailed, "the validate command refused the new "+filepath.Base(h.spec.Path), err)
			}
			return nil
		}
	}
	kind := h.kind(request)
	file := engine.Want(kind, path, want, engine.PhaseFiles)
	file.ID, file.OnChange, file.Private = "file:"+h.spec.Path, reload, want.Secret
	return append(kind.Parents(h.engine, map[string]engine.Phase{path: engine.PhaseFiles}), file), nil
}

func rootOf(path string) string { return filepath.VolumeName(path) + string(filepath.Separator) }

// resolve makes a write go through a symbolic link instead of replacing it.
func resolve(path string) (resolved string, via []string, err error) {
	return fsentry.Resolve(rootOf(path), strings.TrimPrefix(path, filepath.VolumeName(path)), true, os.Readlink)
}

// reloader carries out the handler's only action.
type reloader struct {
	*fileHandler
	request handler.Request
}

func (reloader) Plan(_ context.Context, action engine.Action) (engine.Action, error) {
	return action, nil
}

func (r reloader) Run(ctx context.Context, _ engine.Action) error {
	if r.spec.Reload == nil {
		return nil
	}
	if err := r.run(ctx, r.spec.Reload, r.spec.Path, r.request); err != nil {
		return &handler.Failure{Reason: handler.ReasonReloadFailed, Summary: "the reload command failed", Cause: err}
	}
	return nil
}

func (h *fileHandler) run(ctx context.Context, argv []string, path string, request handler.Request) error {
	command := process.Command{
		Env:     append(request.Env(), "NODECONFIG_FILE="+path),
		Timeout: time.Duration(h.spec.Timeout),
		PIDFile: h.dir.Path(state.PIDFile),
		Mask:    request.Mask,
	}
	if UsesSecret(h.spec, request) {
		command.PrivateLog = h.dir.Path(state.PrivateLog)
	}
	for _, arg := range argv {
		command.Argv = append(command.Argv, strings.ReplaceAll(arg, "{file}", path))
	}
	_, err := command.Run(ctx)
	return err
}

// untouchedFailure returns a failure that has left the node unchanged.
func untouchedFailure(reason, summary string, cause error) error {
	return &handler.Failure{Reason: reason, Summary: summary, Cause: cause, Untouched: true}
}
