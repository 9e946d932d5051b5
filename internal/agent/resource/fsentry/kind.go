package fsentry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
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
	// Copy is the name of the file that has the content.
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
	found, err := observe(path)
	if err != nil {
		return engine.Step{}, Original{}, err
	}
	if err := checkTypes(found.Type, want); err != nil {
		return engine.Step{}, Original{}, err
	}
	original := Original{entry: found, Copy: idOf(path)}
	if recorded != nil {
		original = *recorded
	}
	if want.Mode == nil && want.Secret && original.Type != File {
		want.Mode = new(fs.FileMode(0o600))
	}
	original.Stated = stated{original.Stated.Mode || want.Mode != nil, original.Stated.Owner || want.UID != nil, original.Stated.Group || want.GID != nil}

	target := targetOf(path, want, found, original)
	step := engine.Step{Message: found.differences(target), Removes: want.Type == Absent}
	c := &change{Kind: k, path: path, found: found, target: target, original: original, content: want.Content}
	// A crash can leave a record whose content has not been saved yet.
	c.keepOriginal = found.Type == File && (recorded == nil || found.Digest == original.Digest && !exists(k.originalPath(original)))
	if step.Message == "" {
		if c.keepOriginal {
			step.Prepare = c.copyOriginal
		}
		return step, original, nil
	}

	if needsWork(found, target) {
		c.work = k.workDir(path)
		original.Work = c.work
	}
	if k.Rollback && target.Type == File && c.matches(c.previousPath()) {
		c.source = c.previousPath()
	} else if want.Validate != nil && found.Digest != target.Digest {
		step.Validate = func(ctx context.Context) error { return c.validate(ctx, want) }
	}
	if !want.Secret && want.Type == File && found.Digest != target.Digest {
		step.Diff = func() string { return publicDiff(k.Root, path, found, target, want.Content) }
	}
	step.Prepare, step.Apply = c.prepare, c.apply
	return step, original, nil
}

func checkTypes(found Type, want Want) error {
	switch {
	case found == special || found == Directory && want.Type != Directory && !want.Pruned:
		return fmt.Errorf("it is not a regular file but a %s; choose another path", found)
	case want.Type == Directory && found != Directory && found != Absent:
		return fmt.Errorf("it is not a directory but a %s; choose another path, or remove it in an earlier change", found)
	}
	return nil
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
	kept := k.originalPath(original)
	step := engine.Step{Removes: original.Type == Absent, Done: func() { _ = os.Remove(kept) }}
	if !leadsToItself(filepath.Dir(path)) {
		return step, engine.Note("is not put back, because its directory has become a symbolic link")
	}
	found, err := observe(path)
	if err != nil {
		return step, err
	}
	c := &change{Kind: k, path: path, found: found, target: original.entry, undo: true}
	step.Message = found.differences(c.target)
	if original.Type == File {
		info, err := os.Lstat(kept)
		switch {
		case err != nil && found.Digest == original.Digest:
			c.source = path
		case err != nil:
			return step, engine.Notef("is not put back, because the saved original is gone: %v", err)
		case found.Type == File && os.SameFile(info, found.info):
			return step, nil
		default:
			c.source = kept
			if step.Message == "" && linksOf(info) > 1 && c.sameMount(kept) {
				step.Message = "has lost its hard links"
			}
		}
	}
	if step.Message == "" {
		return step, nil
	}
	if needsWork(found, c.target) {
		c.work = k.workDir(path)
	}
	step.Prepare, step.Apply = c.prepare, c.apply
	return step, nil
}

// Forget deletes the original and the previous version.
func (k Kind) Forget(path string, original Original) {
	_ = os.Remove(k.originalPath(original))
	for _, work := range []string{original.Work, k.workDir(path)} {
		if work != "" {
			c := &change{path: path, work: work}
			_, _ = os.Remove(c.previousPath()), os.Remove(c.stagedPath())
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
	return original, k.saveCopy(original, bytes.NewReader(content))
}

// Parents returns the directories that the paths need and that did not exist before,
// each in the earliest phase of a path below it. They go with the last such path.
func (k Kind) Parents(e *engine.Engine, paths map[string]engine.Phase) []engine.Resource {
	managed := e.Managed(KindName)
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
		if _, known := slices.BinarySearch(managed, dir); !named && (known || !exists(dir)) {
			parent := engine.Want(k, dir, Want{Type: Directory}, phases[dir])
			parent.ID, parent.Implied = "directory:"+dir, true
			parents = append(parents, parent)
		}
	}
	return parents
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
