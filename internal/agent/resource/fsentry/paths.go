package fsentry

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

const (
	// These four are in the component's state directory.
	originalsDir  = "originals"
	unrestoredDir = "unrestored"
	validateDir   = "validate"
	localWorkDir  = "work"
	// WorkPrefix and the component's name are the work directory at the top of any other mount.
	WorkPrefix = ".nodeconfig-work."

	maxLinks = 40
)

func idOf(path string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(path))) }

// originalPath has the digest in it, so that a new adoption never takes the content of
// an earlier one for its own.
func (k Kind) originalPath(path string, original Original) string {
	return filepath.Join(k.originalsOf(path, original), cmp.Or(original.Digest, "none"))
}

func (k Kind) originalsOf(path string, original Original) string {
	return filepath.Join(k.State.Path(originalsDir), cmp.Or(original.Copy, idOf(path)))
}

// workDir returns a private directory on the mount of path, as far from it as possible.
func (k Kind) workDir(path string) string {
	dir := nearestDir(path)
	if sameMount(dir, k.State.Path("")) {
		return k.State.Path(localWorkDir)
	}
	top := dir
	for above := dir; above != k.Root && above != filepath.Dir(above) && sameMount(dir, filepath.Dir(above)); {
		above = filepath.Dir(above)
		if writable(above) {
			top = above
		}
	}
	return filepath.Join(top, WorkPrefix+k.State.Component())
}

// nearestDir returns the closest directory above path that exists, and is behind no link.
func nearestDir(path string) string {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && leadsToItself(dir) || dir == filepath.Dir(dir) {
			return dir
		}
	}
}

// leadsToItself reports whether no part of dir is a symbolic link.
func leadsToItself(dir string) bool {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return false
		}
	}
	return true
}

func sameFile(a, b string) bool {
	first, errA := os.Lstat(a)
	second, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Resolve returns where path leads if root is taken for "/", with no symbolic link left
// in it. A link at the end is followed only if followLast is set. Missing parts stay as
// they are. via has the links that were followed. readLink is like os.Readlink.
func Resolve(root, path string, followLast bool, readLink func(string) (string, error)) (resolved string, via []string, err error) {
	resolved = root
	for rest := strings.Split(filepath.ToSlash(path), "/"); len(rest) > 0; {
		part := rest[0]
		rest = rest[1:]
		if part == ".." && resolved == root {
			continue
		}
		next := filepath.Join(resolved, part)
		if len(rest) == 0 && !followLast {
			return next, via, nil
		}
		target, err := readLink(next)
		if err != nil {
			resolved = next
			continue
		}
		via = append(via, next)
		if len(via) > maxLinks {
			return "", nil, fmt.Errorf("%s leads through too many symbolic links", path)
		}
		if filepath.IsAbs(target) {
			resolved = root
		}
		rest = append(strings.Split(filepath.ToSlash(target), "/"), rest...)
	}
	return resolved, via, nil
}

// OriginalLinks returns a readLink that sees each path that e manages as it was before.
// A config so means the same paths whatever the one before it has done to a link.
func OriginalLinks(e *engine.Engine) func(string) (string, error) {
	return func(path string) (string, error) {
		original, managed := engine.OriginalOf[Original](e, KindName, path)
		switch {
		case !managed:
			return os.Readlink(path)
		case original.Type != Symlink:
			return "", fs.ErrInvalid
		}
		return original.Target, nil
	}
}

// CanPrune reports whether an entry could be put back. A socket, a device or a mount point could not.
func CanPrune(path string, entry fs.DirEntry) bool {
	return entry.Type().IsRegular() && !isMountPoint(path) || entry.Type() == fs.ModeSymlink || entry.IsDir() && sameMount(path, filepath.Dir(path))
}
