package fsentry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/atomicfile"
	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

// change takes one path from what was found to a target.
type change struct {
	Kind
	path          string
	found, target entry
	original      Original
	// work is a private directory on the path's mount, from which a rename reaches it.
	work string
	// source is a file that has the target's content, if content does not.
	source  string
	content []byte

	keepOriginal, hasOtherLinks, undo bool
	// mounted is set once the path has turned out to be a mount point.
	mounted bool
}

func (c *change) keptPath() string     { return c.originalPath(c.path, c.original) }
func (c *change) stagedPath() string   { return filepath.Join(c.work, idOf(c.path)+".new") }
func (c *change) previousPath() string { return filepath.Join(c.work, idOf(c.path)+".previous") }

func (c *change) matches(path string) bool {
	other, err := observe(path)
	if !c.undo {
		other.Xattrs = c.target.Xattrs // A change of mode also changes an ACL.
	}
	return err == nil && other.differences(c.target) == ""
}

// isLinkedElsewhere reports whether a file has names besides path and the agent's own.
func (c *change) isLinkedElsewhere(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	others := linksOf(info)
	for _, own := range []string{c.path, c.keptPath(), c.previousPath(), c.stagedPath()} {
		if others > 0 && sameFile(path, own) {
			others--
		}
	}
	return others > 0
}

// discard deletes what prepare has made, unless apply has used it.
func (c *change) discard() {
	if c.work == "" {
		return
	}
	if exists(c.stagedPath()) {
		_ = os.Remove(c.stagedPath())
	}
	if sameFile(c.previousPath(), c.path) {
		_ = os.Remove(c.previousPath())
	}
}

func (c *change) sameMount(other string) bool {
	return sameMount(filepath.Dir(other), nearestDir(c.path))
}

// validate shows the content under its own name, which some programs take the format from.
func (c *change) validate(ctx context.Context, want Want) error {
	dir := c.State.Path(validateDir)
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, filepath.Base(c.path))
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700), os.WriteFile(path, want.Content, c.target.Mode.Perm())); err != nil {
		return fmt.Errorf("cannot write a copy to validate: %w", err)
	}
	return want.Validate(ctx, path)
}

// copyOriginal is for a file that stays in place, where a hard link would follow its edits.
func (c *change) copyOriginal() error {
	file, err := openNoFollow(c.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := saveCopy(c.keptPath(), file); err != nil && !c.Rollback {
		return err
	}
	// The disk may be full during a rollback, and the next change tries again.
	return nil
}

// saveCopy saves only the content, because the record has the attributes.
func saveCopy(kept string, content io.Reader) error {
	private := entry{Mode: 0o600}
	private.UID, private.GID = newOwners(kept)
	err := os.MkdirAll(filepath.Dir(kept), 0o700)
	if err == nil {
		err = create(kept, filepath.Dir(kept), content, private, true)
	}
	if err != nil {
		return fmt.Errorf("cannot save the original: %w", err)
	}
	return syncKept(kept)
}

// syncKept covers the directory too, which may be as new as the file.
func syncKept(kept string) error {
	return errors.Join(atomicfile.SyncDir(filepath.Dir(kept)), atomicfile.SyncDir(filepath.Dir(filepath.Dir(kept))))
}

// prepare does all that needs space, and leaves only a rename to apply.
func (c *change) prepare() error {
	if c.work == "" {
		return nil
	}
	if err := os.MkdirAll(c.work, 0o700); err != nil {
		return err
	}
	if err := c.stage(); err != nil {
		return err
	}
	if c.found.Type != File {
		return nil
	}
	if !c.Rollback {
		// Without hard links, as on FAT, a rollback writes the file again.
		c.mounted = errors.Is(relink(c.path, c.previousPath()), syscall.EXDEV)
	}
	if c.mounted && !c.undo {
		return errors.New("it is a mount point, which cannot be replaced; mount its directory instead, or manage the file that is mounted there")
	}
	if !c.keepOriginal {
		return nil
	}
	kept := c.keptPath()
	if os.MkdirAll(filepath.Dir(kept), 0o700) != nil || relink(c.path, kept) != nil {
		return c.copyOriginal()
	}
	return syncKept(kept)
}

func (c *change) stage() error {
	staged := c.stagedPath()
	switch {
	case c.target.Type == Symlink:
		_ = os.Remove(staged)
		if err := os.Symlink(c.target.Target, staged); err != nil {
			return err
		}
		return setAttributes(staged, c.target)
	case c.target.Type != File:
		return nil
	case c.source == "":
		return create(staged, nearestDir(c.path), bytes.NewReader(c.content), c.target, false)
	case c.sourceIsExact() && relink(c.source, staged) == nil:
		return nil
	}
	return copyFile(c.source, staged, nearestDir(c.path), c.target)
}

// sourceIsExact reports whether the source has the target's attributes, or is an
// original that someone has since changed through another of its links.
func (c *change) sourceIsExact() bool {
	source, err := observe(c.source)
	return err == nil && c.source != c.path && (!c.undo || source.differences(c.target) == "" || linksOf(source.info) > 1 && source.Digest != c.target.Digest)
}

func (c *change) apply(context.Context) error {
	if c.mounted {
		return c.giveUp("is not put back, because it is a mount point")
	}
	dir := filepath.Dir(c.path)
	if !leadsToItself(dir) {
		return errors.New("its directory has become a symbolic link")
	}
	if c.undo && c.target.Type != Absent {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// A rename cannot put a directory in place of anything else, or the other way round.
	if c.found.Type != Absent && (c.target.Type == Absent || (c.found.Type == Directory) != (c.target.Type == Directory)) {
		switch err := os.Remove(c.path); {
		case errors.Is(err, fs.ErrExist) && c.undo:
			return c.giveUp("stays, because it is not empty")
		case err != nil && !isMissing(err):
			return err
		}
	}
	var err error
	switch c.target.Type {
	case Directory:
		err = c.makeDirectory()
	case File, Symlink:
		err = os.Rename(c.stagedPath(), c.path)
		announceWrite(c.path)
	}
	if err == nil {
		err = atomicfile.SyncDir(dir)
	}
	if err == nil && c.Rollback && !c.undo && sameFile(c.path, c.keptPath()) {
		err = c.copyOriginal()
	}
	if err == nil && c.hasOtherLinks && (c.target.Type != Absent || !c.sameMount(c.keptPath())) {
		return engine.Note("had other hard links, which keep the old content")
	}
	return err
}

// giveUp returns the note for a path that cannot be put back. The engine then forgets
// the original, so giveUp copies its content to where the agent never deletes it.
func (c *change) giveUp(note string) error {
	if c.original.Type != File {
		return engine.Note(note)
	}
	kept, err := openNoFollow(c.keptPath())
	if isMissing(err) {
		return engine.Note(note)
	}
	if err != nil {
		return err
	}
	defer func() { _ = kept.Close() }()
	saved := filepath.Join(c.State.Path(unrestoredDir), fmt.Sprintf("%.12s", c.original.Digest), filepath.Base(c.path))
	if err := saveCopy(saved, kept); err != nil {
		return err
	}
	return engine.Notef("%s (its original is in %s)", note, saved)
}

// announceWrite sets a file's modification time to what it is, which inotify reports as
// a write. A rename from another directory is reported only as a creation, and programs
// such as containerd ignore that.
func announceWrite(path string) {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		_ = os.Chtimes(path, time.Time{}, info.ModTime()) // Only the owner may.
	}
}

func (c *change) makeDirectory() error {
	if c.found.Type != Directory {
		if err := os.Mkdir(c.path, c.target.Mode.Perm()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return setAttributes(c.path, c.target)
}
