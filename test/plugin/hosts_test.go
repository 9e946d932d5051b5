package plugin

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestHostConfigIsCheckedBeforeAnyNodeSeesIt(t *testing.T) {
	c := harness.Shared(t)
	c.AddNodes("os", 2, map[string]string{"test": "os"})
	shipped, err := os.ReadFile("../../artifacts/agent/host-schema.yaml")
	require.NoError(t, err)
	schema := strings.Replace(string(shipped), "  component: host\n", "  component: os\n  nodeSelector: {matchLabels: {test: os}}\n", 1)
	base := scoped("os-base", "os", `config: {files: {/etc/motd: {template: "a {{ .NodeName }}\n", mode: "0644"}}}`)
	c.Apply(schema, base)
	run(t, c, 0, "", "rollout", "status", "host-schema")
	run(t, c, 0, "", "rollout", "status", "os-base")
	diff := func(status int, from, to string) string {
		return run(t, c, status, strings.Replace(base, from, to, 1), "diff", "-f", "-", "--host-components=os").Stdout
	}

	assert.Contains(t, diff(1, "a {{", "b {{"), "os changes on 1 node: os-1\n--- a/etc/motd\n+++ b/etc/motd\n@@ -1 +1 @@\n-a os-1\n+b os-1\n")
	assert.Contains(t, diff(2, ".NodeName", ".Values.name"), "os would fail on 2 nodes: os-0, os-1\n! files[/etc/motd].template: line 1")
	assert.Contains(t, diff(2, "mode:", "mdoe:"), "the schema has no such field")

	c.Apply(strings.Replace(base, `"0644"`, "0644", 1))
	held := run(t, c, 1, "", "rollout", "status", "os-base")
	assert.Contains(t, held.Stdout+held.Stderr, `in quotes, such as "0644"`)
}
