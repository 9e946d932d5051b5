package host

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/module"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/sysctl"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/unit"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// planner turns one request into resources, and carries out their actions.
type planner struct {
	*Handler
	request handler.Request

	files   fsentry.Kind
	sysctls sysctl.Kind
	modules module.Kind
	jobs    *unit.Jobs

	resources []engine.Resource
	// paths has what the config names at each path of this machine.
	paths   map[string]namedPath
	watched []string
	// skipped are the resources that a refresh cannot compare.
	skipped []handler.Difference
	// ids caches the numbers of users and groups.
	ids map[string]int
}

func (h *Handler) newPlanner(request handler.Request) *planner {
	p := &planner{
		Handler: h, request: request, paths: map[string]namedPath{}, ids: map[string]int{},
		files:   fsentry.Kind{State: h.dir, Root: h.root, Rollback: request.Cause == handler.CauseRollback},
		sysctls: sysctl.Kind{Root: h.root},
		jobs:    &unit.Jobs{Systemd: h.Systemd, Booting: request.Booting, Named: map[string]bool{}},
	}
	p.modules = module.Kind{Root: h.root, Run: p.kmod}
	return p
}

func (p *planner) plan() engine.Plan {
	return engine.Plan{Resources: p.resources, Actor: p, Restorers: []engine.Restorer{
		engine.Restores(p.files), engine.Restores(p.sysctls), engine.Restores(p.modules),
		engine.Restores(unit.Enabled{Systemd: p.Systemd}), engine.Restores(unit.Running{Jobs: p.jobs}),
	}}
}

// addConfig adds every resource of the request's config, or returns why it is refused.
func (p *planner) addConfig(ctx context.Context) error {
	config, err := p.render(p.request)
	if err != nil {
		return err
	}
	var first error
	note := func(id string, err error) {
		switch {
		case err == nil:
		case p.request.Cause == handler.CauseDrift:
			// One resource that has been redirected must not hide the drift of the others.
			p.skipped = append(p.skipped, handler.Difference{Resource: id, Message: err.Error(), ReportOnly: true})
		default:
			first = cmp.Or(first, err)
		}
	}
	for _, m := range config.Modules {
		note("module:"+m.Name, p.addModule(ctx, m))
	}
	for _, s := range config.Sysctls {
		note("sysctl:"+s.Name, p.addSysctl(ctx, s))
	}
	for _, f := range config.Files {
		note("file:"+f.Path, p.addFile(ctx, f))
	}
	for _, d := range config.Directories {
		note("directory:"+d.Path, p.addDirectory(ctx, d))
	}
	remembered := p.engine.Remembered(fsentry.KindName)
	for _, d := range config.Directories {
		// A file that has been refused would look as if nothing named it.
		if first == nil {
			note("directory:"+d.Path, p.prune(ctx, d, remembered))
		}
	}
	note("files", p.addParents())
	for _, u := range config.Units {
		note("unit:"+u.Name, p.addUnit(ctx, u))
	}
	for _, c := range config.Checks {
		note("check:"+c.Name, p.allow.program(c.Command))
	}
	if _, isFailure := errors.AsType[*handler.Failure](first); first != nil && !isFailure {
		return &handler.Failure{Reason: handler.ReasonApplyFailed, Summary: "cannot plan the change", Cause: first, Untouched: true}
	}
	return first
}

// add completes a resource with its handling. Its actions are checked even if it is
// only observed, so that a dry run finds what enforcing would refuse.
func (p *planner) add(ctx context.Context, r engine.Resource, id string, handling hostconfig.Handling, private bool) error {
	r.ID, r.Observe, r.Disruption = id, handling.Observe, string(handling.OnChange.Disruption)
	if argv := handling.OnChange.Run; argv != nil {
		if err := p.allow.program(argv); err != nil {
			return err
		}
		r.OnChange = append(r.OnChange, engine.Action{Verb: engine.Run, Args: argv, Private: private})
	}
	for i, name := range slices.Concat(handling.OnChange.Restart, handling.OnChange.Reload) {
		verb := engine.Reload
		if i < len(handling.OnChange.Restart) {
			verb = engine.Restart
		}
		name, err := p.unitID(ctx, name)
		if err != nil {
			return err
		}
		p.jobs.Named[name] = true
		r.OnChange = append(r.OnChange, engine.Action{Verb: verb, Args: []string{name}})
	}
	p.resources = append(p.resources, r)
	return nil
}

func (p *planner) addModule(ctx context.Context, m hostconfig.Module) error {
	if err := p.allow.module(m.Name); err != nil {
		return err
	}
	want := module.State{Loaded: !m.Blocked, Options: m.Options}
	want.Reboots = m.OnChange.Disruption == hostconfig.Reboot && p.request.Cause == handler.CauseChange
	return p.add(ctx, engine.Want(p.modules, m.Name, want, engine.PhaseModules), "module:"+m.Name, m.Handling, false)
}

func (p *planner) addSysctl(ctx context.Context, s hostconfig.Sysctl) error {
	if err := p.allow.sysctl(s.Name); err != nil {
		return err
	}
	return p.add(ctx, engine.Want(p.sysctls, s.Path, s.Value, engine.PhaseSysctls), "sysctl:"+s.Name, s.Handling, false)
}

func (p *planner) addUnit(ctx context.Context, u hostconfig.Unit) error {
	if u.Enabled == nil && u.Running == nil {
		// Its drop-ins are files. They may be for the agent's own unit, or for a template.
		return p.allow.unit(u.Name, p.resolveUnit(ctx, u.Name))
	}
	name, err := p.unitID(ctx, u.Name)
	if err != nil {
		return err
	}
	if !p.Systemd.Running() && !u.Observe {
		return p.unsupported()
	}
	var wanted []engine.Resource
	if u.Enabled != nil {
		wanted = append(wanted, engine.Want(unit.Enabled{Systemd: p.Systemd}, name, *u.Enabled, engine.PhaseUnits))
	}
	if u.Running != nil {
		wanted = append(wanted, engine.Want(unit.Running{Jobs: p.jobs}, name, *u.Running, engine.PhaseUnits))
	}
	if slices.ContainsFunc(p.resources, func(r engine.Resource) bool { return r.Claim == "unit:"+name }) {
		return invalid("%s and another unit of the config are both names of %s; keep one", u.Name, name)
	}
	for _, r := range wanted {
		r.Claim = "unit:" + name
		err = cmp.Or(err, p.add(ctx, r, "unit:"+u.Name, u.Handling, false))
	}
	return err
}

// unitID returns the name of the unit that an allowed name stands for.
func (p *planner) unitID(ctx context.Context, name string) (string, error) {
	id := p.resolveUnit(ctx, name)
	return id, p.allow.unitControl(name, id)
}

// resolveUnit follows an alias. Without an answer from systemd, every later call for the unit fails too.
func (p *planner) resolveUnit(ctx context.Context, name string) string {
	status, _ := p.Systemd.Status(ctx, name)
	return cmp.Or(status.ID, name)
}
