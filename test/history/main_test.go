package history

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "5"); err != nil {
		panic(err)
	}
	harness.Main(m, sandbox.Options{ServerArgs: scene.ServerArgs})
}

// audit is a scene, and a user who has only the role nodeconfig-auditor.
type audit struct {
	*scene.Scene
	t          *testing.T
	kubeconfig string
}

func newAudit(t *testing.T, name string, nodes int) audit {
	t.Helper()
	return auditIn(t, harness.Shared(t), name, nodes)
}

func auditIn(t *testing.T, c *harness.Cluster, name string, nodes int) audit {
	t.Helper()
	s := scene.In(t, c, name, nodes)
	return audit{s, t, kubeconfigOf(t, c, s.Full("auditor"), "nodeconfig-auditor")}
}

// kubeconfigOf returns the kubeconfig of a new user, once the role is in force.
func kubeconfigOf(t *testing.T, c *harness.Cluster, user, role string) string {
	t.Helper()
	config, err := c.UserConfig(user)
	require.NoError(t, err)
	path := c.Path(user + ".kubeconfig")
	require.NoError(t, sandbox.WriteKubeconfig(path, config))
	c.Kubectl("create", "clusterrolebinding", user, "--clusterrole="+role, "--user="+user)
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.Zero(t, c.TryKubectl("", "--kubeconfig", path, "auth", "can-i", "list", "nodes").ExitCode)
	})
	return path
}

// run runs the plugin as the auditor, and requires the exit status.
func (a audit) run(t require.TestingT, status int, args ...string) harness.Result {
	result := a.TryKubectl("", slices.Concat([]string{"nodeconfig"}, args, []string{"--kubeconfig", a.kubeconfig})...)
	require.Equal(t, status, result.ExitCode, "%q\n%s%s", args, result.Stdout, result.Stderr)
	return result
}

// edit applies the config "a" together with its change-cause.
func (a audit) edit(spec, cause string) {
	a.t.Helper()
	config := a.Object("a", spec)
	config.Annotations = map[string]string{statev1alpha1.ChangeCauseAnnotation: cause}
	data, err := json.Marshal(config)
	require.NoError(a.t, err)
	a.Apply(string(data))
}

// describe gives an entry's result, and the configs and causes of what it is about.
func (a audit) describe(entry model.HistoryEntry) string {
	words := []string{string(entry.Result)}
	if entry.Config != nil {
		for _, revision := range entry.Config.Revisions {
			words = append(words, strings.TrimSuffix(strings.TrimPrefix(revision.ConfigName, a.Name+"-")+":"+revision.ChangeCause, ":"))
		}
	}
	return strings.Join(words, " ")
}

func (a audit) read(t require.TestingT, node string) (entries []model.HistoryEntry, described []string) {
	var h model.NodeHistory
	require.NoError(t, json.Unmarshal([]byte(a.run(t, 0, "history", node, "-o", "json").Stdout), &h))
	for _, entry := range h.Entries {
		described = append(described, a.describe(entry))
	}
	return h.Entries, described
}

// awaitRecorded waits until the node has exactly these entries, all in records, and
// until the second of the last has passed, so that --at can tell it from the next.
func (a audit) awaitRecorded(node string, want ...string) (entries []model.HistoryEntry) {
	a.t.Helper()
	harness.Eventually(a.t, func(t *assert.CollectT) {
		var described []string
		entries, described = a.read(t, node)
		require.Equal(t, want, described)
		last := entries[len(entries)-1]
		assert.True(t, last.Recorded)
		assert.Greater(t, time.Now().Unix(), last.From.Unix())
	})
	return entries
}

// configAt returns the config as JSON, "absent", or the reason why it cannot be shown.
func (a audit) configAt(node string, at time.Time) string {
	a.t.Helper()
	result := a.TryKubectl("", "nodeconfig", "history", node, "--at", model.Timestamp(at), "-o", "json", "--kubeconfig", a.kubeconfig)
	var past model.PastNode
	require.NoError(a.t, json.Unmarshal([]byte(result.Stdout), &past), result.Stderr)
	require.Len(a.t, past.Components, 1)
	c := past.Components[0]
	assert.Equal(a.t, c.Unavailable == nil, result.ExitCode == 0, "the exit status is %d", result.ExitCode)
	switch {
	case c.Unavailable != nil:
		return string(c.Unavailable.Reason)
	case c.Config == nil:
		return "absent"
	}
	return strings.Join(strings.Fields(string(c.Config.Raw)), "")
}

func value(n int) string { return fmt.Sprintf("config: {v: %d}", n) }
