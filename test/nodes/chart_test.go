//go:build nodes

package nodes

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/helm"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

// Each Helm installs by the README, upgrades to the chart and the image of `make dist`, and uninstalls.
func TestHelmFromTheREADMEToAManagedFileAndBack(t *testing.T) {
	readme, err := os.ReadFile(harness.Path(t, "README.md"))
	require.NoError(t, err)
	install := regexp.MustCompile("(?s)```sh\n(helm install .*?)```").FindSubmatch(readme)
	require.NotNil(t, install)

	c := realnodes.UseAny(t)
	chart := filepath.Join(c.LoadRelease("v0.0.1"), "nodeconfig-0.0.1.tgz")
	t.Cleanup(func() {
		uninstall(t, c)
		c.Install()
	})
	for _, version := range helm.Versions {
		require.True(t, t.Run("helm "+version, func(t *testing.T) {
			c := c.For(t)
			program, err := helm.Fetch(t.Context(), version)
			require.NoError(t, err)
			setup := fmt.Sprintf("export PATH=%s:$PATH REGISTRY=docker.io/library %s\n", filepath.Dir(program), strings.Join(helm.Environment(t.TempDir()), " "))
			motds := func() (all []string) {
				for _, n := range c.Nodes {
					all = append(all, n.Run("stat --format='%i %y' /etc/motd; cat /etc/motd"))
				}
				return all
			}
			uninstall(t, c)
			c.RunEverywhere("rm -rf /var/lib/nodeconfig-agent; echo original > /etc/motd")

			c.Shell(setup + string(install[1]))
			c.RunEverywhere("grep -x 'Managed by nodeconfig' /etc/motd")
			managed := motds()

			c.Shell(setup + "helm upgrade nodeconfig " + chart + " -n kube-system --wait --timeout=10m --set agent.enabled=true")
			c.AwaitServer()
			c.Kubectl("rollout", "status", "daemonset/nodeconfig-agent", "--namespace="+realnodes.AgentNamespace)
			realnodes.Eventually(t, func(t *assert.CollectT) {
				for _, n := range c.Nodes {
					_, report := c.TryComponent(t, n.Name, "host")
					assert.Equal(t, "v0.0.1", report.AgentVersion, n.Name)
				}
			})

			c.Shell(setup + "helm uninstall nodeconfig -n kube-system --wait")
			c.Kubectl("wait", "--for=delete", "pods", "--all", "--namespace="+realnodes.AgentNamespace, "--timeout=5m")
			c.RunEverywhere("! pgrep -f '^/usr/local/bin/nodeconfig-'")
			assert.NotRegexp(t, "Terminating|nodeconfig-system", c.Kubectl("get", "namespaces"))
			assert.Equal(t, managed, motds())
		}))
	}
}
