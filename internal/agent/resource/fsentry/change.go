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

	keepOriginal, undo bool
}

func (c *change) stagedPath() string   { return filepath.Join(c.work, idOf(c.path)+".new") }
func (c *change) previousPath() string { return filepath.Join(c.work, idOf(c.path)+".previous") }

func (c *change) matches(path string) bool {
	other, err := observe(path)
	other.Xattrs = c.target.Xattrs // A change of mode also changes an ACL.
	return err == nil && other.differences(c.target) == ""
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
	return c.saveCopy(c.original, file)
}

// saveCopy saves only the content, because the record has the attributes.
func (k Kind) saveCopy(original Original, content io.Reader) error {
	kept := k.originalPath(original)
	private := entry{Mode: 0o600}
	private.UID, private.GID = newOwners(kept)
	err := os.MkdirAll(filepath.Dir(kept), 0o700)
	if err == nil {
		err = create(kept, filepath.Dir(kept), content, private)
	}
	if err != nil {
		return fmt.Errorf("cannot save the original: %w", err)
	}
	return atomicfile.SyncDir(filepath.Dir(kept))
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
		if err := relink(c.path, c.previousPath()); errors.Is(err, syscall.EXDEV) {
			return errors.New("it is a mount point, which cannot be replaced; mount its directory instead, or manage the file that is mounted there")
		}
	}
	if !c.keepOriginal {
		return nil
	}
	kept := c.originalPath(c.original)
	if os.MkdirAll(filepath.Dir(kept), 0o700) != nil || relink(c.path, kept) != nil {
		return c.copyOriginal()
	}
	return atomicfile.SyncDir(filepath.Dir(kept))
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
		return create(staged, nearestDir(c.path), bytes.NewReader(c.content), c.target)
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
			return engine.Note("stays, because it is not empty")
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
		if c.source == c.previousPath() {
			_ = os.Remove(c.source)
		}
	}
	if err == nil {
		err = atomicfile.SyncDir(dir)
	}
	if err == nil && c.keepOriginal && linksOf(c.found.info) > 1 {
		return engine.Note("had other hard links, which keep the old content")
	}
	return err
}

func (c *change) makeDirectory() error {
	if c.found.Type != Directory {
		if err := os.Mkdir(c.path, c.target.Mode.Perm()); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return setAttributes(c.path, c.target)
}
