package secrets

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// asEditor returns a function that runs the plugin as a user who can read no
// Secret, and requires the exit status.
func (f fleet) asEditor() func(status int, stdin string, args ...string) harness.Result {
	f.Kubectl("create", "clusterrolebinding", f.Name, "--clusterrole=nodeconfig-editor", "--user="+f.Name)
	return func(status int, stdin string, args ...string) harness.Result {
		f.t.Helper()
		result := f.TryKubectl(stdin, append(append([]string{"nodeconfig"}, args...), "--as="+f.Name)...)
		require.Equal(f.t, status, result.ExitCode, "kubectl nodeconfig %q\n%s%s", args, result.Stdout, result.Stderr)
		return result
	}
}

// applied is like established, but uses kubectl apply, as diff assumes.
func applied(t *testing.T, name string) fleet {
	t.Helper()
	f := newFleet(t, name, 1)
	f.store("login", "one")
	f.Apply(f.Manifest("a", "config: {v: 1}, "+f.uses("login")))
	f.Await("a", configv1alpha1.ReasonNoAgents)
	f.Register(f.Nodes...)
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	return f
}

func TestDiffNeedsNoAccessToSecrets(t *testing.T) {
	t.Parallel()
	f := applied(t, "diffed")
	run := f.asEditor()
	diff := func(status int, spec string, args ...string) harness.Result {
		t.Helper()
		return run(status, f.Manifest("a", spec), append([]string{"diff", "-f", "-"}, args...)...)
	}
	f.rotate("two")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)

	same := diff(0, "config: {v: 1}, "+f.uses("login"))
	assert.Equal(t, "No node would change.\n", same.Stdout)
	assert.Contains(t, same.Stderr, "selects by test")
	assert.NotContains(t, same.Stderr, "keeps fields")

	renamed := diff(1, "config: {v: 1}, "+f.uses("other")).Stdout
	assert.Contains(t, renamed, fmt.Sprintf("- spec.secrets.registry: %s/password\n+ spec.secrets.registry: %s/password\n", f.Full("login"), f.Full("other")))
	assert.Contains(t, renamed, "SecretsNotChecked")
	assert.Contains(t, renamed, "1 node would change.")

	edit := "config: {v: 2}, " + f.uses("login")
	var predicted struct {
		Outcomes []struct{ Component v1alpha1.Component }
	}
	require.NoError(t, json.Unmarshal([]byte(diff(1, edit, "-o", "json").Stdout), &predicted))
	f.Apply(f.Manifest("a", edit))
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	served := f.Component(f.Get(f.Nodes[0]))
	served.Config = nil
	require.Len(t, predicted.Outcomes, 1)
	assert.Equal(t, served, predicted.Outcomes[0].Component)

	f.rotate("bad")
	f.Play(f.failOn("bad"), "a", configv1alpha1.ReasonRolledBack)
	assert.Contains(t, diff(1, "rollout: {attempt: 1}, "+edit).Stdout, "~ spec.secrets.registry: another value of "+f.Full("login")+"/password")

	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)
	assert.Contains(t, diff(2, "config: {v: 3}, "+f.uses("login")).Stdout, unavailable)
}

func TestDiffAcceptsSelectorsThatAKubeletCannotMeet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "restricted", 1)
	run := f.asEditor()
	for _, selection := range []string{"nodeNames: [" + f.Nodes[0] + "]", "nodeSelector: {matchLabels: {node-restriction.kubernetes.io/role: edge}}"} {
		manifest := fmt.Sprintf("apiVersion: config.nodeconfig.dev/v1alpha1\nkind: ClusterConfig\nmetadata: {name: %s}\nspec: {component: %[1]s, %s, %s}", f.Name, selection, f.uses("login"))
		assert.NotContains(t, run(1, manifest, "diff", "-f", "-").Stderr, "kubelet")
	}
}

func TestExplainRenderAndRolloutCommandsKnowSecrets(t *testing.T) {
	t.Parallel()
	f := applied(t, "explained")
	run, node, name := f.asEditor(), f.Nodes[0], f.Full("a")
	f.rotate("two")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)

	run(0, "", "rollout", "status", name, "--timeout=1m")
	explained := run(0, "", "explain", node, f.Name).Stdout
	assert.Contains(t, explained, "in step")
	assert.Contains(t, explained, `spec.secrets.registry: "`+f.Full("login")+`/password"`)
	assert.NotContains(t, explained, "is not on this node")
	assert.Regexp(t, `\n1 .* stable before\n2 .* present, stable, secrets rotated\n$`, run(0, "", "rollout", "history", name, "--diff=false").Stdout)
	assert.Contains(t, run(1, "", "rollout", "undo", name).Stderr, "undo cannot set")

	f.Set("a", "config: {v: 2}")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	assert.Contains(t, run(0, "", "rollout", "undo", name, "--to-revision=1").Stderr, "has changed since")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	f.AssertServed(`{"v":1}`, node)
	f.assertValue("two", node)

	nodes := filepath.Join(t.TempDir(), "nodes.yaml")
	require.NoError(t, os.WriteFile(nodes, []byte(f.Kubectl("get", "node", node, "-o", "yaml")), 0o600))
	assert.Contains(t, run(0, f.Manifest("a", f.uses("login")), "render", "-f", "-", "--nodes", nodes).Stdout, "registry: placeholder-")
}
