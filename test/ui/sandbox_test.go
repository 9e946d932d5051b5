package ui

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// demo is the program of `make run`, with the quickstart rolled out.
type demo struct {
	t testing.TB
	// output is the file that has what it printed.
	dir, kubeconfig, output string
}

func startDemo(t testing.TB, patience time.Duration, args ...string) *demo {
	t.Helper()
	findChromium(t)
	for _, name := range []string{"nodeconfig-apiserver", "nodeconfig-agent", "kubectl-nodeconfig"} {
		harness.Program(t, name)
	}
	// Every command must quote this name.
	d := &demo{t: t, dir: filepath.Join(t.TempDir(), "a user's $HOME")}
	d.kubeconfig = filepath.Join(d.dir, "kubeconfig")
	d.output = background(t, exec.Command(harness.Program(t, "sandbox"), append(args, "--dir="+d.dir, "--replicas=1", "--no-fsync")...))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, sandbox.Tail(d.output, 5), "Ctrl-C")
	}, patience, 100*time.Millisecond)
	return d
}

// paste runs a line in a shell that has kubectl and the plugin, but no kubeconfig.
func (d *demo) paste(line string) string {
	d.t.Helper()
	command := exec.CommandContext(d.t.Context(), "sh", "-c", line)
	command.Env = []string{"PATH=" + filepath.Join(d.dir, "bin") + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + d.t.TempDir()}
	command.Dir = d.t.TempDir()
	output, err := command.CombinedOutput()
	require.NoError(d.t, err, "%s\n%s", line, output)
	return string(output)
}

func (d *demo) kubectl(args ...string) string {
	d.t.Helper()
	command := exec.CommandContext(d.t.Context(), filepath.Join(d.dir, "bin", "kubectl"), append(args, "--kubeconfig="+d.kubeconfig, "--cache-dir=cache")...)
	command.Dir = d.dir
	output, err := command.CombinedOutput()
	require.NoError(d.t, err, "kubectl %q\n%s", args, output)
	return string(output)
}

// change edits a config. spec is JSON.
func (d *demo) change(config, cause, spec string) {
	d.t.Helper()
	d.kubectl("patch", "clusterconfig", config, "--type=merge", "-p", `{"metadata":{"annotations":{"kubernetes.io/change-cause":"`+cause+`"}},"spec":`+spec+`}`)
}
