package fsentry

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// KindName is the name of the kind. The name of a resource is its path, as Resolve returns it.
const KindName = "file"

// Want is what should be at a path.
type Want struct {
	Type    Type
	Content []byte
	Target  string
	// Mode, UID and GID are kept if they are nil.
	Mode     *fs.FileMode
	UID, GID *int
	// Secret is set if the content has one.
	Secret bool
	// Pruned lets Absent remove a directory, once that is empty.
	Pruned bool
	// Validate, if set, gets the path of a private copy of new content.
	Validate func(ctx context.Context, path string) error
}

// Original is what was at a path. The content of a file is in the state directory.
type Original struct {
	entry
	// Copy is the name of the directory that has the content.
	Copy string `json:"copy,omitempty"`
	// Stated has the attributes that a config has ever set. One that is no longer set
	// returns to the original, and is not just kept.
	Stated stated `json:"stated,omitzero"`
	// Work is the directory on the path's mount that has the previous version.
	Work string `json:"work,omitempty"`
}

type stated struct {
	Mode  bool `json:"mode,omitempty"`
	Owner bool `json:"owner,omitempty"`
	Group bool `json:"group,omitempty"`
}

// Kind manages the paths of one component.
type Kind struct {
	// State keeps the originals.
	State *state.Dir
	// Root is the directory that the kind never writes above.
	Root string
	// Rollback is set while a change is being undone.
	Rollback bool
}

var (
	_ engine.Kind[Want, Original] = Kind{}
	_ engine.Keeper[Original]     = Kind{}
)

// Name returns KindName.
func (Kind) Name() string { return KindName }

// Diff compares by content, mode, owners and link target, and never by time.
func (k Kind) Diff(_ context.Context, path string, want Want, recorded *Original) (engine.Step, Original, error) {
	found, err := entry{Type: Absent}, error(nil)
	// A link on the way is about to be replaced, or else the step refuses to follow it.
	if leadsToItself(filepath.Dir(path)) {
		found, err = observe(path)
	}
	if err != nil {
		return engine.Step{}, Original{}, err
	}
	original := Original{entry: found, Copy: idOf(path)}
	if recorded != nil {
		original = *recorded
	}
	if err := k.checkTypes(found.Type, original.Type, want); err != nil {
		return engine.Step{}, Original{}, err
	}
	if want.Mode == nil && want.Secret && original.Type != File {
		want.Mode = new(fs.FileMode(0o600))
	}
	original.Stated = stated{original.Stated.Mode || want.Mode != nil, original.Stated.Owner || want.UID != nil, original.Stated.Group || want.GID != nil}

	target := targetOf(path, want, found, original)
	c := &change{Kind: k, path: path, found: found, target: target, original: original, work: original.Work, content: want.Content}
	step := engine.Step{Message: found.differences(target), Removes: want.Type == Absent}
	if k.Rollback {
		step.Discard = c.discard
	}
	isOriginal := found.Type == File && found.Digest == original.Digest
	// A crash can leave a record whose content has not been saved yet.
	c.keepOriginal = isOriginal && (recorded == nil && !k.Rollback || !exists(c.keptPath()))
	if step.Message == "" {
		if c.keepOriginal || isOriginal && sameFile(path, c.keptPath()) {
			step.Prepare = c.copyOriginal
		}
		return step, original, nil
	}

	c.work = ""
	if needsWork(found, target) {
		c.work = k.workDir(path)
		original.Work = c.work
	}
	// A copy will not do for a file that has other names.
	c.hasOtherLinks = isOriginal && c.isLinkedElsewhere(path)
	c.keepOriginal = c.keepOriginal || c.hasOtherLinks
	switch {
	case k.Rollback && target.Type == File && c.matches(c.previousPath()):
		c.source = c.previousPath()
	case !k.Rollback && want.Validate != nil && found.Digest != target.Digest:
		// The node has run what a rollback brings back, and may now have nothing to validate it with.
		step.Validate = func(ctx context.Context) error { return c.validate(ctx, want) }
	}
	if !want.Secret && want.Type == File && found.Digest != target.Digest {
		step.Diff = func() string { return publicDiff(k.Root, path, found, target, want.Content) }
	}
	step.Prepare, step.Apply, step.Discard = c.prepare, c.apply, c.discard
	return step, original, nil
}

// checkTypes lets a directory take the place of a file, or the other way round, only
// where that loses nothing of the node's own.
func (k Kind) checkTypes(found, original Type, want Want) error {
	switch {
	case found == special:
	case found == Absent || (found == Directory) == (want.Type == Directory):
		return nil
	case original == Absent || k.Rollback || found == Directory && (want.Pruned || original != Directory):
		return nil
	}
	if want.Type == Directory {
		return fmt.Errorf("it is not a directory but a %s; choose another path, or remove it in an earlier change", found)
	}
	return fmt.Errorf("it is not a regular file but a %s; choose another path", found)
}

func needsWork(found, target entry) bool {
	return found.Type == File || target.Type == File || target.Type == Symlink
}

// targetOf completes want with whatever it does not state.
func targetOf(path string, want Want, found entry, original Original) entry {
	fresh := entry{Type: want.Type, inherits: true, Mode: map[Type]fs.FileMode{File: 0o644, Directory: 0o755}[want.Type]}
	if want.Type != Absent && (found.Type != want.Type || original.Stated != stated{}) {
		fresh.UID, fresh.GID = newOwners(path)
	}
	first, target := fresh, fresh
	if original.Type == want.Type {
		first, target = original.entry, original.entry
	}
	if found.Type == want.Type {
		target = found
	}
	if original.Stated.Mode && want.Type != Symlink {
		target.Mode = *cmp.Or(want.Mode, &first.Mode)
	}
	if original.Stated.Owner {
		target.UID = *cmp.Or(want.UID, &first.UID)
	}
	if original.Stated.Group {
		target.GID = *cmp.Or(want.GID, &first.GID)
	}
	target.Target, target.Digest, target.info = want.Target, "", nil
	if want.Type == File {
		target.Digest = digestOf(want.Content)
	}
	return target
}

// Undo brings back the very file that was there, if it could be kept as a hard link.
func (k Kind) Undo(_ context.Context, path string, original Original) (engine.Step, error) {
	c := &change{Kind: k, path: path, target: original.entry, original: original, work: original.Work, undo: true}
	kept := c.keptPath()
	step := engine.Step{Removes: original.Type == Absent, Discard: c.discard, Done: func() {
		// A copy stays, so that a rollback needs no space for a new one.
		if sameFile(kept, path) {
			_ = os.Remove(kept)
		}
	}}
	if !leadsToItself(filepath.Dir(path)) {
		if k.Rollback && original.Type == Absent {
			return step, nil // An interrupted rollback has brought the link back.
		}
		step.Prepare = func() error { return c.giveUp("is not put back, because its directory has become a symbolic link") }
		return step, nil
	}
	var err error
	c.found, err = observe(path)
	if err != nil {
		return step, err
	}
	if needsWork(c.found, c.target) {
		c.work = k.workDir(path)
	}
	step.Message = c.found.differences(c.target)
	if original.Type == File {
		switch saved := exists(kept); {
		case sameFile(kept, path):
			return step, nil
		case saved && c.sameMount(kept):
			c.source = kept
			if step.Message == "" && c.isLinkedElsewhere(kept) {
				step.Message = "has lost its hard links"
			}
		case c.matches(c.previousPath()) && !sameFile(c.previousPath(), path):
			c.source = c.previousPath()
		case saved:
			c.source = kept
		case c.found.Digest == original.Digest:
			c.source = path
		default:
			return step, engine.Notef("is not put back, because its saved original %s is gone", kept)
		}
	}
	if step.Message != "" {
		step.Prepare, step.Apply = c.prepare, c.apply
	}
	return step, nil
}

// Forget deletes the original and the previous version.
func (k Kind) Forget(path string, original Original) {
	_ = os.RemoveAll(k.originalsOf(path, original))
	for _, work := range slices.Compact([]string{original.Work, k.workDir(path)}) {
		if work != "" {
			c := &change{path: path, work: work}
			c.discard()
			_ = os.Remove(c.previousPath())
			_ = os.Remove(work) // It goes with its last entry.
		}
	}
	_ = os.Remove(k.State.Path(originalsDir))
}

// WasAbsent returns the original of a path at which there was nothing.
func WasAbsent() Original { return Original{entry: entry{Type: Absent}} }

// WasFile returns the original of a file of which only the content and the mode are
// known, and saves that content. Its other attributes are the current ones.
func (k Kind) WasFile(path string, content []byte, mode fs.FileMode) (Original, error) {
	found, err := observe(path)
	if err != nil {
		return Original{}, err
	}
	if found.Type != File {
		found = entry{Type: File}
		found.UID, found.GID = newOwners(path)
	}
	found.Digest, found.Mode = digestOf(content), mode
	original := Original{entry: found, Copy: idOf(path)}
	return original, saveCopy(k.originalPath(path, original), bytes.NewReader(content))
}

// Parents returns the directories that the paths need and that did not exist before,
// each in the earliest phase of a path below it. They go with the last such path.
func (k Kind) Parents(e *engine.Engine, paths map[string]engine.Phase) []engine.Resource {
	phases := map[string]engine.Phase{}
	for path, phase := range paths {
		for dir, below := filepath.Dir(path), path; dir != below; dir, below = filepath.Dir(dir), dir {
			if earlier, seen := phases[dir]; !seen || phase < earlier {
				phases[dir] = phase
			}
		}
	}
	var parents []engine.Resource
	for _, dir := range slices.Sorted(maps.Keys(phases)) {
		_, named := paths[dir]
		if !named && (e.Remembers(KindName, dir) || !exists(dir) || !leadsToItself(filepath.Dir(dir))) {
			parent := engine.Want(k, dir, Want{Type: Directory}, phases[dir])
			parent.ID, parent.Implied = "directory:"+dir, true
			parents = append(parents, parent)
		}
	}
	return parents
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !isMissing(err)
}
