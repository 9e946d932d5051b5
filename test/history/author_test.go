package history

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// documented returns the first code block of a language in the docs' section on authors.
func documented(t *testing.T, language string) string {
	page, err := os.ReadFile(harness.Path(t, "docs", "history.md"))
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## Who changed it")
	_, block, _ := strings.Cut(section, "```"+language+"\n")
	block, _, found := strings.Cut(block, "```")
	require.True(t, found)
	return block
}

func TestDocumentedJoinFindsTheAuthorOfEachEdit(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		harness.Missing(t, "jq is not installed")
	}
	t.Parallel()
	dir := t.TempDir()
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	require.NoError(t, os.WriteFile(policy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n"+documented(t, "yaml")), 0o600))
	c := harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs, HostArgs: []string{"--audit-policy-file=" + policy, "--audit-log-path=" + log}})
	a := auditIn(t, c, "authors", 1)
	editors := map[string]string{}
	for _, user := range []string{"alice", "bob", "carol"} {
		editors[user] = "--kubeconfig=" + kubeconfigOf(t, c, user, "nodeconfig-editor")
	}
	apply := func(user, spec string, flags ...string) {
		a.KubectlStdin(a.Manifest("a", spec), append([]string{editors[user], "apply", "-f", "-"}, flags...)...)
	}

	apply("alice", value(1))
	first := a.Await("a", "NoAgents").Status.StableRevision
	// The server sees only the last generation, which is not Bob's.
	a.RestartServers(func() {
		apply("carol", value(2), "--dry-run=server")
		apply("bob", value(2))
		a.Kubectl(editors["carol"], "label", "ccfg", a.Full("a"), "team=network")
		apply("carol", value(2)+", rollout: {maxFailures: 1}")
	})
	second := a.Await("a", "NoAgents").Status.StableRevision
	apply("carol", value(1))
	a.Await("a", "NoAgents")

	for revision, want := range map[string][]string{first: {"alice", "carol"}, second: {"bob"}} {
		kubectl := a.KubectlCommand(t.Context())
		script := exec.CommandContext(t.Context(), "sh", "-ec", documented(t, "sh"))
		script.Env = append(kubectl.Env, "KUBECONFIG="+a.kubeconfig, "REVISION="+revision, "AUDIT_LOG="+log,
			"PATH="+filepath.Dir(kubectl.Path)+string(os.PathListSeparator)+os.Getenv("PATH"))
		output, err := script.CombinedOutput()
		require.NoError(t, err, "%s", output)
		var users []string
		for line := range strings.Lines(string(output)) {
			var author struct{ User string }
			require.NoError(t, json.Unmarshal([]byte(line), &author), line)
			users = append(users, author.User)
		}
		assert.Equal(t, want, users)
	}
}
