package history

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestAuditorSeesWhatANodeRanAfterItAndItsConfigAreGone(t *testing.T) {
	t.Parallel()
	a := newAudit(t, "life", 1)
	node := a.Nodes[0]
	assert.Contains(t, a.run(t, 0, "history", node).Stdout, "has reported a result yet")
	a.Register(node)
	a.edit(value(1), "first")
	a.Play(scene.Healthy, "a", "RolledOut")
	want := []string{"Applied a:first"}
	a.awaitRecorded(node, want...)

	a.edit(value(2), "bad")
	a.AwaitSlots(1)
	a.Fail(node)
	want = append(want, "Failed a:bad")
	a.awaitRecorded(node, want...)
	a.Play(scene.Healthy, "a", "RolledBack")
	want = append(want, "Applied a:first")
	a.awaitRecorded(node, want...)

	a.Delete("a")
	a.Play(scene.Healthy, "a", scene.Gone)
	want = append(want, "Removed")
	a.awaitRecorded(node, want...)
	a.Leave(node)
	entries := a.awaitRecorded(node, append(want, "NodeDeleted")...)

	assert.Equal(t, "BeforeHistory", a.configAt(node, entries[0].From.Add(-time.Second)))
	for i, want := range []string{`{"v":1}`, `{"v":1}`, `{"v":1}`, "absent", "NodeDeleted"} {
		assert.Equal(t, want, a.configAt(node, entries[i].From.Time), "entry %d", i)
	}
	good, bad := entries[0].Config, entries[1].Config
	assert.Regexp(t, `Failed \(HealthCheckFailed\) +`+bad.Hash+` +`+bad.Revisions[0].Name+` +bad\n +runs instead +`+good.Hash, a.run(t, 0, "history", node).Stdout)
	assert.False(t, bad.Revisions[0].Gone)

	a.Kubectl("delete", "configrevision", good.Revisions[0].Name)
	assert.Equal(t, "RevisionGone", a.configAt(node, entries[0].From.Time))
	assert.Contains(t, a.run(t, 1, "history", node, "other").Stderr, `no history of the component "other"`)
	assert.Contains(t, a.run(t, 1, "history", "stranger").Stderr, `there is no Node "stranger"`)
}

func TestRelabelAndRecreationShowAndChangedInputsAreNamed(t *testing.T) {
	t.Parallel()
	a := newAudit(t, "inputs", 1)
	node := a.Nodes[0]
	a.Relabel("rack", "r1", node)
	a.Establish("a", `config: {name: {$cel: node.name}}`)
	a.Set("b", `nodeSelector: {matchLabels: {racked: "yes"}}, config: {rack: {$cel: node.labels.rack}}`)
	a.Await("b", "NoNodesSelected")
	want := []string{"Applied a"}
	a.awaitRecorded(node, want...)

	a.Relabel("racked", "yes", node)
	a.Succeed(node)
	want = append(want, "Applied a b")
	entries := a.awaitRecorded(node, want...)
	assert.Equal(t, `{"name":"`+node+`","rack":"r1"}`, a.configAt(node, entries[1].From.Time))
	a.Relabel("rack", "r2", node)
	assert.Equal(t, "InputsChanged", a.configAt(node, entries[1].From.Time))

	a.Leave(node)
	a.Join(node, nil)
	a.Succeed(node)
	entries = a.awaitRecorded(node, append(want, "NodeDeleted", "Applied a")...)
	assert.NotEqual(t, entries[0].NodeUID, entries[3].NodeUID)
	assert.Equal(t, "InputsNotKept", a.configAt(node, entries[1].From.Time))
	assert.Equal(t, `{"name":"`+node+`"}`, a.configAt(node, entries[0].From.Time))
}

func TestRevertShowsItsNewCauseAndItsDiff(t *testing.T) {
	t.Parallel()
	a := newAudit(t, "revert", 1)
	node := a.Nodes[0]
	a.Register(node)
	a.edit(value(1), "first")
	first := a.Play(scene.Healthy, "a", "RolledOut").Status.StableRevision
	a.awaitRecorded(node, "Applied a:first")

	// The cause follows its edit, as with kubectl apply and then kubectl annotate.
	a.Set("a", value(2))
	second := a.Play(scene.Healthy, "a", "RolledOut").Status.StableRevision
	a.Kubectl("annotate", "--overwrite", "ccfg", a.Full("a"), "kubernetes.io/change-cause=second")
	a.awaitRecorded(node, "Applied a:first", "Applied a:second")

	a.edit(value(1), "back")
	assert.Equal(t, first, a.Play(scene.Healthy, "a", "RolledOut").Status.StableRevision)
	entries := a.awaitRecorded(node, "Applied a:first", "Applied a:second", "Applied a:back")
	assert.Equal(t, entries[0].Config.Hash, entries[2].Config.Hash)

	shown := a.run(t, 0, "rollout", "history", a.Full("a")).Stdout
	assert.Regexp(t, `\n2 +`+second+` .* second\n3 +`+first+` .* back\n`, shown)
	assert.Regexp(t, `(?s)compared with `+first+`\n.*\n-  v: 1\n\+  v: 2\n.*compared with `+second+`\n.*\n-  v: 2\n\+  v: 1\n`, shown)

	a.Kubectl("nodeconfig", "rollout", "undo", a.Full("a"))
	a.Play(scene.Healthy, "a", "RolledOut")
	assert.Regexp(t, `\n4 +`+second+` .* rollout undo to revision 2`, a.run(t, 0, "rollout", "history", a.Full("a")).Stdout)
}

func TestHistoryKeepsNeitherASecretNorItsPin(t *testing.T) {
	t.Parallel()
	a := newAudit(t, "secret", 1)
	node, secrets := a.Nodes[0], a.Kube.CoreV1().Secrets(configv1alpha1.SecretsNamespace)
	_, err := secrets.Apply(t.Context(), corev1apply.Secret(a.Full("login"), configv1alpha1.SecretsNamespace).
		WithLabels(map[string]string{configv1alpha1.ComponentLabel: a.Name}).WithStringData(map[string]string{"password": "hush"}), metav1.ApplyOptions{FieldManager: "test"})
	require.NoError(t, err)
	pins := func(t require.TestingT) int {
		list, err := secrets.List(a.t.Context(), metav1.ListOptions{LabelSelector: "nodeconfig.dev/pin-of=" + a.Name})
		require.NoError(t, err)
		return len(list.Items)
	}
	a.Establish("a", value(1)+", secrets: {login: {name: "+a.Full("login")+", key: password}}")
	require.Equal(t, 1, pins(t))
	first := a.awaitRecorded(node, "Applied a")[0]
	report := a.Reported(a.Get(node))
	report.Result, report.Message = "Failed", "the password hush was refused"
	a.Report(node, report)

	a.Delete("a")
	a.Play(scene.Healthy, "a", scene.Gone)
	a.awaitRecorded(node, "Applied a", "Failed a", "Removed")
	harness.Eventually(t, func(t *assert.CollectT) { assert.Zero(t, pins(t)) })
	assert.Equal(t, `{"v":1}`, a.configAt(node, first.From.Time))

	records, err := tolerant.HistoryRecords(a.Client).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, record := range records.Items {
		changes, err := history.Decode(&record)
		require.NoError(t, err)
		for _, change := range changes {
			assert.NotContains(t, fmt.Sprint(*change), "hush")
		}
	}
}
