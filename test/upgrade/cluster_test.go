package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

const server = "nodeconfig-apiserver"

// cluster is a sandbox with the current manifests, whose programs can be of any version.
type cluster struct {
	*harness.Cluster
	// links is the sandbox's BinDir. It holds a symbolic link for each program.
	links string
}

// start runs a sandbox whose replicas run the given server. The agent and the
// plugin are the released ones.
func start(t *testing.T, serverProgram string, replicas int, serverArgs ...string) *cluster {
	t.Helper()
	c := &cluster{links: t.TempDir()}
	c.link(t, serverProgram)
	c.link(t, released.Program(t, "nodeconfig-agent"))
	c.link(t, released.Program(t, "kubectl-nodeconfig"))

	s, err := sandbox.Start(t.Context(), sandbox.Options{
		Dir: t.TempDir(), BinDir: c.links, Replicas: replicas, ServerArgs: slices.Concat(scene.ServerArgs, serverArgs), NoFsync: true,
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Stop()
		if !t.Failed() {
			return
		}
		logs, _ := filepath.Glob(s.Path("logs", "*.log")) // The pattern is valid.
		for _, log := range logs {
			t.Logf("%s ends:\n%s", filepath.Base(log), sandbox.Tail(log, 20))
		}
	})
	c.Cluster = (&harness.Cluster{Sandbox: s}).For(t)
	return c
}

// link makes the sandbox use this program whenever it next starts one of that name.
func (c *cluster) link(t *testing.T, program string) {
	t.Helper()
	path := filepath.Join(c.links, filepath.Base(program))
	require.NoError(t, os.RemoveAll(path))
	require.NoError(t, os.Symlink(program, path))
}

// restart restarts a replica with the given server.
func (c *cluster) restart(t *testing.T, replica int, serverProgram string) {
	t.Helper()
	c.link(t, serverProgram)
	require.NoError(t, c.Replica(replica).Restart(t.Context()))
	requireRuns(t, c.Replica(replica).Process, serverProgram)
}

// requireRuns guards against a test that compares one version with itself. Only
// Linux shows which program a process runs.
func requireRuns(t *testing.T, process *sandbox.Process, program string) {
	t.Helper()
	if runtime.GOOS != "linux" {
		return
	}
	running, err := os.Stat(fmt.Sprintf("/proc/%d/exe", process.PID()))
	require.NoError(t, err)
	want, err := os.Stat(program)
	require.NoError(t, err)
	require.True(t, os.SameFile(want, running), "the process does not run %s", program)
}
