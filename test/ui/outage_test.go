package ui

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// The steps share one cluster, which starts empty and ends without nodeconfig.
func TestAnEmptyOrUnreachableClusterNeverLooksHealthy(t *testing.T) {
	t.Parallel() // It mostly waits.
	findChromium(t)
	c := harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs})
	p := startPlugin(t, c.Kubeconfig())
	b := openTab(t, p.address)
	b.sees("#advice", "The cluster has no nodes")
	s := scene.In(t, c, "outage", 2)
	b.sees("#advice", "There is no ClusterConfig yet", "kubectl apply -f")
	s.Establish("a", `config: {v: 1}`)
	healthy := func() {
		t.Helper()
		b.sees(".connection", "Live")
		b.sees("#attention", "Nothing needs attention")
		assert.Empty(t, b.text(t, ".banner"))
	}
	disconnected := func(cause string) {
		t.Helper()
		b.sees(".banner", cause, "This is what was known")
		b.sees(".connection", "Disconnected")
		b.sees("#attention", "The current state is unknown")
		b.seesCells("a.cell", s.Nodes...)
	}
	healthy()

	c.BlockAPI()
	disconnected("nodeconfig-apiserver does not answer")
	late := startPlugin(t, c.Kubeconfig())
	b.open(late.address)
	b.seesCells(`a.cell[data-state="Unknown"]`, s.Nodes...)
	b.click("a.cell")
	b.sees("#component-"+s.Name, "In step", "/v 1")
	require.NoError(t, c.UnblockAPI(t.Context()))
	b.open(p.origin)
	healthy()

	c.Host().Kill()
	disconnected("The connection to the cluster is lost")
	late = startPlugin(t, c.Kubeconfig())
	b.open(late.address)
	b.sees("h1", "The state of the fleet is unknown")
	require.NoError(t, c.StartHost(t.Context()))
	healthy()

	require.NoError(t, late.process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, late.process.Wait())
	disconnected("The plugin does not answer")
	again := startPlugin(t, c.Kubeconfig(), "--port="+late.port)
	disconnected("The plugin has a new token")
	evaluate[string](t, b, "location.href = %s", again.address)
	healthy()
	assert.Equal(t, again.origin+"/", b.location())

	// A server that is frozen closes no connection.
	require.NoError(t, syscall.Kill(c.Replica(0).PID(), syscall.SIGSTOP))
	disconnected("nodeconfig-apiserver does not answer")

	c.Replica(0).Kill()
	c.Kubectl("patch", "clusterconfig", s.Full("a"), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	c.Kubectl("delete", "apiservice/v1alpha1.nodeconfig.dev", "crd/clusterconfigs.config.nodeconfig.dev")
	b.sees("h1", "nodeconfig is not installed")
}
