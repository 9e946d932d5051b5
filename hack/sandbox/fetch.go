package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/toolcache"
)

const envtestModule = "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"

// source is a way to get the Kubernetes programs.
type source struct {
	name string
	// install puts them under an empty prefix, and returns the directory that holds them.
	install func(ctx context.Context, prefix string, wanted wantedVersion, progress io.Writer) (string, error)
}

var (
	fromConda   = source{"conda-forge", installWithConda}
	fromEnvtest = source{"setup-envtest", installWithEnvtest}
)

// fetch returns the first source's programs that are cached or can be installed.
func fetch(ctx context.Context, wanted wantedVersion, progress io.Writer, sources ...source) (Binaries, error) {
	var failures []error
	for _, from := range sources {
		var found Binaries
		check := func(dir string) (err error) {
			found, err = binariesIn(ctx, dir, wanted)
			return err
		}
		install := func(prefix string) (string, error) { return from.install(ctx, prefix, wanted, progress) }
		_, err := toolcache.Ensure(ctx, filepath.Join("kubernetes-"+wanted.condaVersion(), from.name), check, install)
		if err == nil {
			return found, nil
		}
		failures = append(failures, fmt.Errorf("  %s: %w", from.name, err))
	}
	return Binaries{}, fmt.Errorf("kube-apiserver and kubectl are missing and could not be fetched:\n%w\n"+
		"Install micromamba or setup-envtest, or set KUBEBUILDER_ASSETS to a directory that holds both programs, version %s",
		errors.Join(failures...), wanted.describe())
}

func installWithConda(ctx context.Context, prefix string, wanted wantedVersion, progress io.Writer) (string, error) {
	return toolcache.Conda(ctx, prefix, progress, "kubernetes-server="+wanted.condaVersion(), "kubernetes-client="+wanted.condaVersion())
}

func installWithEnvtest(ctx context.Context, prefix string, wanted wantedVersion, progress io.Writer) (string, error) {
	args := []string{"use", wanted.envtestVersion(), "--bin-dir", prefix, "--print", "path"}
	tool, err := exec.LookPath("setup-envtest")
	if err != nil {
		if tool, err = exec.LookPath("go"); err != nil {
			return "", errors.New("neither setup-envtest nor go is on PATH")
		}
		args = append([]string{"run", envtestModule}, args...)
	}
	_, _ = fmt.Fprintf(progress, "Fetching Kubernetes %s with setup-envtest into %s; this happens once\n", wanted.envtestVersion(), prefix)
	command := exec.CommandContext(ctx, tool, args...)
	command.Stderr = progress
	dir, err := command.Output()
	return strings.TrimSpace(string(dir)), err
}
