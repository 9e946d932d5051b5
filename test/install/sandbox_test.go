package install

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// runSandbox starts bin/sandbox outside the checkout and waits for its ready
// file. What it prints goes to the file "output" in its directory.
func runSandbox(t *testing.T, args ...string) (command *exec.Cmd, dir string) {
	harness.Program(t, "nodeconfig-apiserver")
	dir = filepath.Join(t.TempDir(), "a user's directory")
	require.NoError(t, os.Mkdir(dir, 0o700))
	output, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	defer func() { _ = output.Close() }()

	command = exec.Command(harness.Program(t, "sandbox"), append(args, "--dir="+dir)...)
	command.Dir, command.Stdout, command.Stderr = t.TempDir(), output, output
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
	})
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.FileExists(t, filepath.Join(dir, "ready"), sandbox.Tail(output.Name(), 20))
	})
	return command, dir
}

func TestSandboxServesThroughEachKubeconfigAndLeavesNothingRunning(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			if signal == syscall.SIGKILL && runtime.GOOS != "linux" {
				t.Skip("this kernel has no parent-death signal")
			}
			command, dir := runSandbox(t, "--nodes=5", "--replicas=2", "--agents=false", "--example=false")
			var servers []string
			for _, name := range []string{"kubeconfig", "replica-0.kubeconfig", "replica-1.kubeconfig"} {
				config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, name))
				require.NoError(t, err)
				list, err := versioned.NewForConfigOrDie(config).NodeconfigV1alpha1().NodeConfigs().List(t.Context(), metav1.ListOptions{})
				require.NoError(t, err, name)
				require.Len(t, list.Items, 5, name)
				assert.Empty(t, list.Items[0].Spec.Components)
				servers = append(servers, strings.TrimPrefix(config.Host, "https://"))
			}

			require.NoError(t, command.Process.Signal(signal))
			if err := command.Wait(); signal == syscall.SIGTERM {
				assert.NoError(t, err)
				assert.NoFileExists(t, filepath.Join(dir, "ready"))
			}
			for _, address := range servers {
				harness.Eventually(t, func(t *assert.CollectT) {
					listener, err := net.Listen("tcp", address)
					require.NoError(t, err, "a child still holds its port")
					assert.NoError(t, listener.Close())
				})
			}
		})
	}
}

func TestCommandsThatTheSandboxSuggestsWorkWhenPasted(t *testing.T) {
	harness.Program(t, "nodeconfig-agent")
	harness.Program(t, "kubectl-nodeconfig")
	_, dir := runSandbox(t, "--nodes=3", "--no-fsync")
	var printed string
	harness.Eventually(t, func(t *assert.CollectT) {
		printed = sandbox.Tail(filepath.Join(dir, "output"), 100)
		assert.Contains(t, printed, "Ctrl-C")
	})
	assert.Regexp(t, `(?m)^node-2 +True`, printed)

	script := "set -e\n"
	for line := range strings.Lines(printed) {
		if command, indented := strings.CutPrefix(line, "  "); indented {
			script += command
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Timeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, "sh", "-c", script).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	assert.Contains(t, string(output), "no worker is running")
	assert.Contains(t, string(output), "web was repaired on node-0 (1)")
	assert.NotContains(t, string(output), "edited by hand")

	for _, node := range []string{"node-0", "node-1", "node-2"} {
		harness.Eventually(t, func(t *assert.CollectT) {
			assert.Contains(t, sandbox.Tail(filepath.Join(dir, "nodes", node, "web.yaml"), 100), "workers: 16", "the good change stays")
		})
	}
}

func TestSandboxCountsWritesToEtcd(t *testing.T) {
	c := harness.Shared(t)
	revision := c.EtcdRevision()
	node := addNodes(c, "counted", 1)[0]
	writes, err := c.EtcdWritesSince(t.Context(), revision)
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(writes, func(write sandbox.EtcdWrite) bool {
		return write.Key == "/registry/minions/"+node && write.Bytes > 0
	}), "%+v", writes)
}
