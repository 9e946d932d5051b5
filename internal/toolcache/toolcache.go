// Package toolcache installs the programs that the sandbox and the tests need into the
// user's cache, once. It imports only the standard library.
package toolcache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// ErrNoConda means that nothing can install from conda-forge.
var ErrNoConda = errors.New("none of micromamba, mamba and conda is on PATH")

// Ensure returns the directory with the programs that are cached under name, a relative
// path. If check refuses that directory, install must first put them under an empty
// prefix, and return the directory that holds them.
func Ensure(ctx context.Context, name string, check func(dir string) error, install func(prefix string) (string, error)) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "nodeconfig", name)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o750); err != nil {
		return "", err
	}
	// Test packages start in parallel; one fetches while the others wait.
	lock, err := os.Create(prefix + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	// The link is made last, so an interrupted download is never mistaken for a complete one.
	link := prefix + "-bin"
	if check(link) == nil {
		return link, nil
	}
	if err := ctx.Err(); err != nil {
		return "", err // The cache may be valid, because only the check was interrupted.
	}
	if err := errors.Join(os.RemoveAll(link), os.RemoveAll(prefix)); err != nil {
		return "", err
	}
	dir, err := install(prefix)
	if err != nil {
		return "", err
	}
	if err := os.Symlink(dir, link); err != nil {
		return "", err
	}
	return link, check(link)
}

// Conda installs packages of conda-forge under prefix, and returns the directory of their programs.
func Conda(ctx context.Context, prefix string, progress io.Writer, packages ...string) (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		tool, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		_, _ = fmt.Fprintf(progress, "Fetching %s with %s into %s; this happens once\n", packages, name, prefix)
		args := []string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		command := exec.CommandContext(ctx, tool, append(args, packages...)...)
		command.Stdout, command.Stderr = progress, progress
		return filepath.Join(prefix, "bin"), command.Run()
	}
	return "", ErrNoConda
}
