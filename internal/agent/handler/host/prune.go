package host

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/resource/fsentry"
	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// maxPruned limits what one directory may lose. Each entry is kept, to be put back.
const maxPruned = 5000

// prune adds an absent file for everything below d that nothing names. That includes
// what has been pruned before, which would otherwise be put back. remembered has the
// paths whose originals the engine has.
func (p *planner) prune(ctx context.Context, d hostconfig.Directory, remembered []string) error {
	dir, _, _ := fsentry.Resolve(p.root, d.Path, true, fsentry.OriginalLinks(p.engine))
	if _, located := p.paths[dir]; !d.Prune || !located {
		return nil
	}
	unnamed, needed := map[string]bool{}, map[string]bool{}
	keep := func(path string) {
		for ; within(dir, path) && !needed[path]; path = filepath.Dir(path) {
			needed[path] = true
		}
	}
	for path, named := range p.paths {
		keep(path)
		for _, link := range named.via {
			keep(link)
		}
	}
	// A directory that the config names has its own setting.
	ownedBelow := func(path string) bool {
		for ; path != dir; path = filepath.Dir(path) {
			if _, named := p.paths[path]; named {
				return true
			}
		}
		return false
	}

	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case len(unnamed) > maxPruned:
			return invalid("%s has more than %d entries to prune; prune a smaller directory", d.Path, maxPruned)
		case path == dir:
		case ownedBelow(path) || p.allow.isAgents(path) || p.engine.OwnedByOther(fsentry.KindName, path) || !fsentry.CanPrune(path, entry):
			keep(path)
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		default:
			unnamed[path] = true
		}
		if entry.IsDir() {
			p.watched = append(p.watched, path+string(filepath.Separator))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, path := range remembered {
		if path != dir && within(dir, path) && !ownedBelow(path) {
			unnamed[path] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(unnamed)) {
		if needed[path] {
			continue
		}
		name := p.onHost(path)
		if err := p.allow.path(name, name); err != nil {
			return err
		}
		if err := p.addPath(ctx, path, fsentry.Want{Type: fsentry.Absent, Pruned: true}, "file:"+name, d.Handling); err != nil {
			return err
		}
	}
	return nil
}
