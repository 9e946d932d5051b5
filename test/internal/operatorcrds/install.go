package operatorcrds

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// Install returns once kubectl can use both kinds.
func Install(t testing.TB, c *harness.Cluster) {
	t.Helper()
	c.Kubectl("apply", "--server-side", "-f", harness.Path(t, "test", "internal", "operatorcrds"))
	harness.Eventually(t, func(t *assert.CollectT) {
		result := c.TryKubectl("", "get", "servicemonitors,prometheusrules")
		assert.Zero(t, result.ExitCode, result.Stderr)
	})
}
