package ui

import (
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/view"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMain(m *testing.M) {
	// Tests that wait for their turn count against this limit.
	if err := flag.Set("test.parallel", "20"); err != nil {
		panic(err)
	}
	harness.Main(m, sandbox.Options{
		ServerArgs: append([]string{"--agent-lost-after=3s"}, scene.ServerArgs...), Overlays: []string{"maintenance"}, PodNamespaces: []string{"tenants"},
	})
}

// turn is held by one test at a time, because the page shows every node of the shared sandbox.
var turn sync.Mutex

// takeTurn lets the test run only beside those that take no turn.
func takeTurn(t *testing.T) {
	t.Parallel()
	turn.Lock()
	t.Cleanup(turn.Unlock)
}

// background starts a program until the test ends, and returns the file that has its output.
func background(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer func() { _ = output.Close() }()
	command.Stdout, command.Stderr = output, output
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		if t.Failed() {
			t.Logf("%s printed:\n%s", command.Path, sandbox.Tail(output.Name(), 20))
		}
	})
	return output.Name()
}

// plugin is a running `kubectl nodeconfig ui`.
type plugin struct {
	process *exec.Cmd
	// address is the one that it printed, and the others are parts of that.
	address, origin, port, token string
}

var printedAddress = regexp.MustCompile(`Open ((http://127\.0\.0\.1:(\d+))/\S*#token=(\w+))\n`)

func startPlugin(t testing.TB, kubeconfig string, args ...string) *plugin {
	t.Helper()
	p := &plugin{process: exec.Command(harness.Program(t, "kubectl-nodeconfig"), append([]string{"ui", "--port=0"}, args...)...)}
	p.process.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig)
	output := background(t, p.process)
	harness.Eventually(t, func(t *assert.CollectT) {
		printed, err := os.ReadFile(output)
		require.NoError(t, err)
		parts := printedAddress.FindStringSubmatch(string(printed))
		require.NotNil(t, parts, "%s", printed)
		p.address, p.origin, p.port, p.token = parts[1], parts[2], parts[3], parts[4]
	})
	return p
}

func kubeconfigFor(t testing.TB, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, sandbox.WriteKubeconfig(path, config))
	return path
}

// data returns what the page gets for a view.
func (p *plugin) data(t require.TestingT, path string) *view.Page {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, p.origin+"/api"+path, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+p.token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	var page view.Page
	require.NoError(t, json.NewDecoder(response.Body).Decode(&page))
	require.False(t, page.Loading, "still loading")
	return &page
}
