package helm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Versions has one release of each supported major version.
var Versions = []string{"3.19", "4.2"}

// ErrNoFetcher means that Helm is not in the cache, and that nothing can fetch it.
var ErrNoFetcher = errors.New("none of micromamba, mamba and conda is on PATH")

// Fetch returns the path of a version's helm in the user's cache. It installs it from
// conda-forge the first time.
func Fetch(ctx context.Context, version string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "nodeconfig", "helm")
	if err := os.MkdirAll(cache, 0o750); err != nil {
		return "", err
	}
	// Test packages start in parallel; one fetches while the others wait.
	lock, err := os.Create(filepath.Join(cache, "lock"))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	// The link is made last, so an interrupted download is never mistaken for a complete one.
	prefix := filepath.Join(cache, version)
	link := prefix + "-bin"
	program := filepath.Join(link, "helm")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	if err := errors.Join(os.RemoveAll(link), os.RemoveAll(prefix)); err != nil {
		return "", err
	}
	if err := install(ctx, prefix, version); err != nil {
		return "", fmt.Errorf("fetching Helm %s: %w", version, err)
	}
	return program, os.Symlink(filepath.Join(prefix, "bin"), link)
}

func install(ctx context.Context, prefix, version string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		tool, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		output, err := exec.CommandContext(ctx, tool, "create", "--yes", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "kubernetes-helm="+version).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%s: %w\n%s", name, err, output)
		}
		return nil
	}
	return ErrNoFetcher
}

// Environment returns the variables that keep Helm's own files in dir, and away from the user's.
func Environment(dir string) []string {
	return []string{"HELM_CACHE_HOME=" + dir, "HELM_CONFIG_HOME=" + dir, "HELM_DATA_HOME=" + dir}
}
