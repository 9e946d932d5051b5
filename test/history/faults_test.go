package history

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// recordsWritten returns the names of the records that were written after an etcd revision.
func (a audit) recordsWritten(since int64) (names []string) {
	writes, err := a.EtcdWritesSince(a.t.Context(), since)
	require.NoError(a.t, err)
	for _, write := range writes {
		if name, ok := strings.CutPrefix(write.Key, recordsPrefix); ok {
			names = append(names, name)
		}
	}
	return names
}

func TestNewLeaderRepeatsNothingAndFindsWhatTheOldOneHadNotWritten(t *testing.T) {
	a := newAudit(t, "crash", 2)
	a.Establish("a", value(1))
	for _, node := range a.Nodes {
		a.awaitRecorded(node, "Applied a")
	}
	a.Set("a", value(2)+", rollout: {maxUnavailable: 1}")
	canary := a.AwaitSlots(1)[0]
	a.Succeed(canary)

	start := a.EtcdRevision()
	a.RestartServers(func() {
		entries, described := a.read(t, canary)
		require.Equal(t, []string{"Applied a", "Applied"}, described, "the report has the entry, but only the server knows its revisions")
		assert.False(t, entries[1].Recorded)
		assert.Equal(t, `{"v":1}`, a.configAt(canary, entries[0].From.Time))
	})
	a.Play(scene.Healthy, "a", "RolledOut")
	for _, node := range a.Nodes {
		a.awaitRecorded(node, "Applied a", "Applied a")
	}
	assert.Len(t, a.recordsWritten(start), 1)

	// The next change shows that the restarted leader has got as far as writing.
	start = a.EtcdRevision()
	require.NoError(t, a.Replica(0).Restart(t.Context()))
	require.NoError(t, a.AwaitAPI(t.Context()))
	a.AwaitReconciler()
	assert.Empty(t, a.recordsWritten(start))
	a.Fail(canary)
	a.awaitRecorded(canary, "Applied a", "Applied a", "Failed a")
	a.awaitRecorded(a.Except(canary)[0], "Applied a", "Applied a")
	assert.Len(t, a.recordsWritten(start), 1)
}

func TestUnwritableHistoryHoldsUpNoRolloutAndOldRecordsExpire(t *testing.T) {
	// The limit has room for one record.
	c := harness.Start(t, sandbox.Options{ServerArgs: append(slices.Clone(scene.ServerArgs), "--history-max-bytes=1Ki")})
	a := auditIn(t, c, "upgrade", 1)
	node := a.Nodes[0]
	a.Kubectl("get", "historyrecords") // or kube-apiserver can take minutes to delete their CRD
	a.RestartServers(func() { a.Kubectl("delete", "crd", "historyrecords.internal.nodeconfig.dev") })
	a.Register(node)
	a.Set("a", value(1))
	a.Play(scene.Healthy, "a", "RolledOut")
	assert.Contains(t, a.run(t, 1, "history", node).Stderr, "apply the manifests of this version")
	a.Kubectl("apply", "--server-side", "-k", harness.Path(t, "artifacts", "crds"))
	first := a.awaitRecorded(node, "Applied a")[0]

	t.Log("two changes that cannot be written, and then a crash")
	allow := func(status int, verbs ...string) {
		role, err := a.Kube.RbacV1().ClusterRoles().Get(t.Context(), "nodeconfig-apiserver", metav1.GetOptions{})
		require.NoError(t, err)
		role.Rules[slices.IndexFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "historyrecords") })].Verbs = verbs
		_, err = a.Kube.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
		require.NoError(t, err)
		harness.Eventually(t, func(t *assert.CollectT) {
			assert.Equal(t, status, a.TryKubectl("", "auth", "can-i", "create", "historyrecords.internal.nodeconfig.dev",
				"--as=system:serviceaccount:nodeconfig-system:nodeconfig-apiserver").ExitCode)
		})
	}
	allow(1, "get", "list")
	a.Set("a", value(2))
	a.Play(scene.Healthy, "a", "RolledOut")
	var lost time.Time
	harness.Eventually(t, func(t *assert.CollectT) {
		entries, _ := a.read(t, node)
		lost = entries[len(entries)-1].From.Time
		assert.Greater(t, time.Now().Unix(), lost.Unix())
	})
	a.Set("a", value(3))
	a.Play(scene.Healthy, "a", "RolledOut")
	a.RestartServers(func() { allow(0, "get", "list", "create", "update", "delete") })
	a.awaitRecorded(node, "Applied a", "Gap", "Applied a")
	assert.Equal(t, "Gap", a.configAt(node, lost))
	assert.Equal(t, `{"v":1}`, a.configAt(node, first.From.Time))

	t.Log("the deletion's record makes the earlier ones expire")
	a.Delete("a")
	a.Play(scene.Healthy, "a", scene.Gone)
	last := a.awaitRecorded(node, "Applied a", "Removed")[0]
	assert.Equal(t, "Pruned", a.configAt(node, first.From.Time))
	assert.Equal(t, `{"v":3}`, a.configAt(node, last.From.Time))
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.Equal(t, []string{last.Config.Revisions[0].Name}, a.Revisions(t, "a"))
		assert.Len(t, strings.Fields(a.Kubectl("get", "historyrecords.internal.nodeconfig.dev", "-o", "name")), 2)
	})
}
