package plugin

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apply "nodeconfig.dev/nodeconfig/generated/applyconfiguration/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestAuditorSeesDrift(t *testing.T) {
	c := harness.Shared(t)
	nodes := c.AddNodes("drift", 5, map[string]string{"test": "drift"})
	outsider := c.AddNodes("undrifted", 1, nil)[0]
	c.Apply(scoped("drift", "drift", "config: {a: 1}"))
	run(t, c, 0, "", "rollout", "status", "drift")
	c.Kubectl("create", "clusterrolebinding", "drift-auditor", "--clusterrole=nodeconfig-auditor", "--user=dora")
	t.Cleanup(func() { c.Kubectl("delete", "clusterrolebinding", "drift-auditor") })
	auditor := func(status int, args ...string) harness.Result {
		t.Helper()
		return run(t, c, status, "", append(args, "--as=dora")...)
	}
	entry := func() *apply.ComponentStatusApplyConfiguration { return apply.ComponentStatus().WithName("drift") }

	report(t, c, nodes[2], entry().WithDrift().WithRepairs(4))
	register(t, c, nodes[3], "drift")
	text := auditor(0, "drift", "--component=drift").Stdout
	assert.Regexp(t, `(?m)^drift +5 +0 +1 +1 +3 +4$`, text)
	assert.Contains(t, text, "No drift is reported.")

	for _, node := range nodes[:2] {
		report(t, c, node, entry().WithDrift(apply.Difference().WithResource("file:/etc/motd").WithMessage("content differs").WithDiff("-a\n+\x1b[2J\n")))
	}
	text = auditor(1, "drift", "--component=drift", "-l", "test=drift").Stdout
	assert.Contains(t, text, "drift differs on 2 nodes: drift-0, drift-1\n  file:/etc/motd: content differs\n    -a\n    +\\x1b[2J\n")
	assert.Contains(t, text, "Drift on 2 of 5 nodes.")
	assert.Contains(t, auditor(1, "drift", "node/drift-1", "drift-2", "drift-1").Stdout, "Drift on 1 of 2 nodes.")
	assert.Contains(t, auditor(0, "drift", "drift-2", "--component=drift").Stdout, "\nNo drift.\n")
	assert.Contains(t, auditor(0, "drift", outsider, "--component=drift").Stdout, "Nothing can drift")
	assert.Contains(t, auditor(0, "status").Stdout, "drift has drifted on drift-0, drift-1\n")
	assert.Contains(t, auditor(0, "explain", "drift-0", "drift").Stdout, "file:/etc/motd: content differs\n")

	data := auditor(1, "drift", "--component=drift", "-o", "json").Stdout
	assert.YAMLEq(t, data, auditor(1, "drift", "--component=drift", "-o", "yaml").Stdout)
	var drift model.Drift
	require.NoError(t, json.Unmarshal([]byte(data), &drift))
	require.Len(t, drift.Groups, 1)
	assert.Equal(t, "-a\n+\x1b[2J\n", drift.Groups[0].Differences[0].Diff)

	for message, args := range map[string][]string{
		`nodes "typo" not found`:             {"drift", "typo"},
		`nodes "typo-2" not found`:           {"drift", "drift-0", "typo-2"},
		`no node matches -l "test=typo"`:     {"drift", "-l", "test=typo"},
		`no config has the component "typo"`: {"drift", "--component=typo"},
	} {
		assert.Contains(t, auditor(2, args...).Stderr, message)
	}
	assert.Contains(t, run(t, c, 2, "", "drift", "--as=nobody").Stderr, "nodeconfig-auditor")
}
