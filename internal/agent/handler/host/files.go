package host

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// namedPath is what the config has at a path.
type namedPath struct {
	name  string
	kind  fsentry.Type
	phase engine.Phase
	// observed is set if the path is only compared.
	observed bool
	// via has the links that lead to it.
	via []string
}

// unitDirs are where systemd reads the files that an administrator may write.
var unitDirs = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

func invalid(format string, args ...any) error {
	return &handler.Failure{Reason: handler.ReasonInvalidConfig, Summary: "the host config does not fit this node", Cause: fmt.Errorf(format, args...), Untouched: true}
}

func (p *planner) addFile(ctx context.Context, f hostconfig.File) error {
	want := fsentry.Want{Type: fsentry.File, Content: f.Content, Target: f.Symlink, Secret: f.UsesSecret}
	switch {
	case f.Absent:
		want.Type = fsentry.Absent
	case f.Symlink != "":
		want.Type = fsentry.Symlink
	}
	if err := p.allow.program(f.Validate); err != nil {
		return err
	}
	if f.Validate != nil {
		want.Validate = func(ctx context.Context, staged string) error {
			if err := p.command(ctx, replaced(f.Validate, "{file}", staged), f.UsesSecret, "NODECONFIG_FILE="+staged); err != nil {
				return &handler.Failure{Reason: handler.ReasonValidationFailed, Summary: "a validate command refused a new file", Cause: fmt.Errorf("%s: %w", f.Path, err)}
			}
			return nil
		}
	}
	named := namedPath{name: f.Path, kind: want.Type, phase: engine.PhaseFiles, observed: f.Observe}
	if f.Purpose == hostconfig.ForModules {
		named.phase = engine.PhaseModuleFiles
	}
	// A generated file is allowed by the sysctls, the modules or the unit that it is for.
	path, err := p.locate(named, f.Purpose == hostconfig.Named)
	if err != nil {
		return err
	}
	if err := p.setAttributes(&want, f.Attributes, f.Path); err != nil {
		return err
	}
	if run := f.OnChange.Run; run != nil {
		f.OnChange.Run = slices.Concat(run[:1], replaced(run[1:], "{file}", path))
	}
	return p.addPath(ctx, path, want, "file:"+f.Path, f.Handling)
}

func (p *planner) addDirectory(ctx context.Context, d hostconfig.Directory) error {
	want := fsentry.Want{Type: fsentry.Directory}
	// It goes first, because it may be where the files of modules are.
	path, err := p.locate(namedPath{name: d.Path, kind: want.Type, phase: engine.PhaseModuleFiles, observed: d.Observe}, true)
	if err != nil {
		return err
	}
	if err := p.setAttributes(&want, d.Attributes, d.Path); err != nil {
		return err
	}
	return p.addPath(ctx, path, want, "directory:"+d.Path, d.Handling)
}

func (p *planner) addPath(ctx context.Context, path string, want fsentry.Want, id string, handling hostconfig.Handling) error {
	phase := engine.PhaseFiles
	if named, ok := p.paths[path]; ok {
		phase = named.phase
	}
	r := engine.Want(p.files, path, want, phase)
	r.Unnamed, r.Private = want.Pruned, want.Secret
	if slices.ContainsFunc(unitDirs, func(dir string) bool { return within(dir, p.onHost(path)) }) {
		r.OnChange = []engine.Action{{Verb: engine.ReloadManager}}
	}
	return p.add(ctx, r, id, handling, want.Secret)
}

// locate returns the path on this machine, with the links in its directory resolved. A
// link at the end is replaced like any file, unless a directory is wanted.
func (p *planner) locate(named namedPath, mustBeAllowed bool) (string, error) {
	path, via, err := fsentry.Resolve(p.root, named.name, named.kind == fsentry.Directory, fsentry.OriginalLinks(p.engine))
	if err != nil {
		return "", invalid("%w", err)
	}
	if mustBeAllowed {
		if err := p.allow.path(named.name, p.onHost(path)); err != nil {
			return "", err
		}
	}
	if p.allow.isAgents(path) {
		return "", notAllowed("%s is part of the agent's own state", named.name)
	}
	if other, taken := p.paths[path]; taken {
		return "", invalid("%s and %s are the same path on this node; keep one", other.name, named.name)
	}
	named.via = via
	p.paths[path] = named
	p.watched = append(append(p.watched, path), via...)
	return path, nil
}

// onHost returns a path of this machine as the config would name it.
func (p *planner) onHost(path string) string {
	return "/" + strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(path, p.root)), "/")
}

// addParents adds the directories that the files need. It refuses a path that leads
// through anything that the change itself replaces, because it would then lead elsewhere.
func (p *planner) addParents() error {
	phases := map[string]engine.Phase{}
	for path, named := range p.paths {
		for _, link := range named.via {
			if other, isNamed := p.paths[link]; isNamed && !other.observed {
				return invalid("%s leads through the link %s, which this component manages; name the path that the link leads to", named.name, p.onHost(link))
			}
		}
		for dir := filepath.Dir(path); within(p.root, dir) && dir != p.root; dir = filepath.Dir(dir) {
			if above, isNamed := p.paths[dir]; isNamed && above.kind != fsentry.Directory {
				return invalid("%s is below %s on this node, which the config does not make a directory", named.name, above.name)
			}
		}
		if !named.observed && named.kind != fsentry.Absent {
			phases[path] = named.phase
		}
	}
	for _, parent := range p.files.Parents(p.engine, phases) {
		path := strings.TrimPrefix(parent.ID, "directory:")
		named, isNamed := p.paths[path]
		if isNamed {
			if _, err := os.Stat(path); err != nil {
				return invalid("%s is missing and only observed, but the config writes into it; stop observing it", named.name)
			}
			continue
		}
		parent.ID = "directory:" + p.onHost(path)
		p.resources = append(p.resources, parent)
	}
	return nil
}

func (p *planner) setAttributes(want *fsentry.Want, attributes hostconfig.Attributes, path string) (err error) {
	want.Mode = attributes.Mode
	want.UID, err = p.idOf("user", attributes.Owner)
	if err == nil {
		want.GID, err = p.idOf("group", attributes.Group)
	}
	if err != nil {
		return invalid("%s: %w; create it first, or write its number", path, err)
	}
	return nil
}

// idOf returns the number of a user or a group, or nil for no name.
func (p *planner) idOf(kind, name string) (*int, error) {
	if name == "" {
		return nil, nil
	}
	if id, known := p.ids[kind+":"+name]; known {
		return &id, nil
	}
	number := name
	if _, err := strconv.ParseUint(name, 10, 32); err != nil {
		number, err = lookUp(kind, name)
		if err != nil {
			return nil, err
		}
	}
	id, err := strconv.Atoi(number)
	p.ids[kind+":"+name] = id
	return &id, err
}

func lookUp(kind, name string) (number string, err error) {
	if kind == "group" {
		group, err := user.LookupGroup(name)
		if err != nil {
			return "", err
		}
		return group.Gid, nil
	}
	found, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return found.Uid, nil
}
