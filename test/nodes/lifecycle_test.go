//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

// exampleFile is what the shipped DaemonSet manages for the component "example".
const exampleFile = "/etc/nodeconfig/example.json"

func exampleConfig(value string, canarySeconds int) string {
	return fmt.Sprintf(`
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: example}
spec: {component: example, config: {value: %s}, rollout: {canarySeconds: %d, nodeTimeoutSeconds: 900}}`, value, canarySeconds)
}

// exampleValues returns the value in each node's file.
func exampleValues(c *realnodes.Cluster) (values []string) {
	for _, n := range c.Nodes {
		values = append(values, n.Run(`sed -n 's/.*"value": "\(.*\)"/\1/p' `+exampleFile))
	}
	return values
}

func uninstall(t *testing.T, c *realnodes.Cluster) {
	t.Helper()
	t.Log(c.Kubectl("nodeconfig", "uninstall", "--yes"))
}

// releasedManifests returns a kustomization of one of the released directories, with the released image.
func releasedManifests(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(released.Source(t), "artifacts"), filepath.Join(dir, "artifacts")))
	text := fmt.Appendf(nil, "resources: [artifacts/%s]\nimages: [{name: nodeconfig, newTag: released}]\n", name)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), text, 0o600))
	return dir
}

// The steps build on each other, because each install takes minutes.
func TestUninstallAndUpgrade(t *testing.T) {
	c := realnodes.Use(t)
	t.Cleanup(func() { c.Install() })
	agent := harness.Path(t, "artifacts", "agent")
	c.LoadImage(released.Source(t), "released")

	require.True(t, t.Run("uninstall leaves the nodes as they are", func(t *testing.T) {
		c := c.For(t)
		c.ApplyDaemonSet(agent)
		c.AwaitRegistered("components: [{name: example}]")
		c.Apply(exampleConfig("kept", 1))
		c.Await("example", "RolledOut")
		c.AwaitApplied("example")
		c.Apply(hostLayer("host-kept", "node-0, node-1", `files: {/etc/kept: {content: kept}}`))
		c.Await("host-kept", "RolledOut")

		uninstall(t, c)
		c.RunEverywhere("grep kept /etc/kept; rm /etc/kept")
		assert.NotRegexp(t, `nodeconfig(\.dev|-system|-agents)`, c.Kubectl("get", "namespaces,crds,apiservices,flowschemas", "--output=name"))
		assert.Equal(t, []string{"kept", "kept"}, exampleValues(c))
		c.RunEverywhere("! pgrep -f '^/usr/local/bin/nodeconfig-'")
		c.RunEverywhere("rm -r /var/lib/nodeconfig-agent " + exampleFile)
	}))

	t.Run("an upgrade does not disturb a running rollout", func(t *testing.T) {
		c := c.For(t)
		c.Kubectl("apply", "--server-side", "--kustomize="+releasedManifests(t, "install"))
		// The released manifests have no quotas, which this cluster demands.
		c.Kubectl("apply", "--server-side", "--filename=artifacts/install/quotas.yaml")
		c.AwaitServer()
		c.ApplyDaemonSet(releasedManifests(t, "agent"))
		c.AwaitRegistered("components: [{name: example}]")
		c.Apply(exampleConfig("old", 1))
		c.Await("example", "RolledOut")

		c.Apply(exampleConfig("new", 3600))
		c.Await("example", "Canary")
		c.AwaitApplied("example")
		before, served := exampleValues(c), servedToAll(c, "example")
		require.ElementsMatch(t, []string{"old", "new"}, before)

		withNoFailedRead(t, c, func() { c.Install() })
		c.ApplyDaemonSet(agent)
		c.AwaitApplied("example")
		assert.Empty(t, c.Await("example", "Canary").Status.Failures)
		assert.Equal(t, served, servedToAll(c, "example"))
		assert.Equal(t, before, exampleValues(c))

		c.Apply(exampleConfig("new", 1))
		c.Await("example", "RolledOut")
		assert.Equal(t, []string{"new", "new"}, exampleValues(c))
		// The new agent removes the file that the released one wrote.
		c.Kubectl("delete", "clusterconfig", "example")
		c.RunEverywhere("test ! -e " + exampleFile)
	})
}

func servedToAll(c *realnodes.Cluster, component string) (all []v1alpha1.Component) {
	for _, n := range c.Nodes {
		served, _ := c.Component(n.Name, component)
		all = append(all, served)
	}
	return all
}
