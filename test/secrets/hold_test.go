package secrets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMalformedSecretsAreRefusedAtApply(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf("s%d: {name: a, key: b}", i))
	}
	for secrets, want := range map[string]string{
		`a: {name: a}`:                        "set both name and key",
		`a: {name: a, $delete: true}`:         "set both name and key",
		`a: {}`:                               "at least 1 properties",
		`a: {name: a, key: b, $delete: true}`: "at most 2",
		`a: {$delete: false}`:                 "spec.secrets.a.$delete",
		`a: {name: kube-system/a, key: b}`:    "spec.secrets.a.name",
		`a: {name: a, key: "b c"}`:            "spec.secrets.a.key",
		`a: {name: a, namespace: default}`:    "unknown field",
		`"a/b": {name: a, key: b}`:            "names must be 1 to 63 letters",
		strings.Join(many, ", "):              "at most 32",
	} {
		manifest := "# refused\n{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: refused}, spec: {component: refused, secrets: {" + secrets + "}}}"
		assert.Contains(t, c.TryKubectl(manifest, "create", "--dry-run=server", "-f", "-").Stderr, want, secrets)
	}
}

func TestEditIsHeldUntilItsSecretIsUsable(t *testing.T) {
	t.Parallel()
	f := established(t, "held", 1)
	pin := f.pins(t)[0].Name
	f.Set("a", fmt.Sprintf("config: {v: 2}, secrets: {registry: {name: %s, key: value}}", pin))
	f.Await("a", unavailable, scene.Says("is a copy that the server made"))

	f.Set("a", "config: {v: 2}, "+f.uses("other"))
	f.Await("a", unavailable, scene.Is("Stalled"), scene.Says("spec.secrets.registry", "nodeconfig-secrets/"+f.Full("other")+" does not exist"))
	f.storeAs("other", nil, "password", "two")
	f.Await("a", unavailable, scene.Says("lacks the label nodeconfig.dev/component="+f.Name))
	f.storeAs("other", map[string]string{configv1alpha1.ComponentLabel: "stranger"}, "password", "two")
	f.Await("a", unavailable, scene.Says("is labelled for another component"))
	f.storeAs("other", map[string]string{configv1alpha1.ComponentLabel: f.Name}, "token", "two")
	f.Await("a", unavailable, scene.Says("has no key password"))

	f.AwaitEvents("a", unavailable)
	f.AssertServed(`{"v":1}`, f.Nodes...)
	f.assertValue("one", f.Nodes...)
	assert.Len(t, f.pins(t), 1)
	assert.Len(t, f.Revisions(t, "a"), 1)

	f.store("other", "two")
	f.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
	f.assertValue("two", f.Nodes...)
}

func TestReleasedValueOutlivesItsSecret(t *testing.T) {
	t.Parallel()
	f := established(t, "outlives", 1)
	before := f.Component(f.Get(f.Nodes[0]))
	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)
	f.Join(f.Full("late"), nil)
	f.assertValue("one", f.Nodes[0], f.Full("late"))

	f.store("login", "one")
	f.Await("a", configv1alpha1.ReasonRolledOut)
	assert.Equal(t, before, f.Component(f.Get(f.Nodes[0])))

	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)
	f.Delete("a")
	f.Play(scene.Healthy, "a", scene.Gone)
	harness.Eventually(t, func(t *assert.CollectT) { assert.Empty(t, f.pins(t)) })
}

func TestHaltedEditCanBeRevertedWithoutItsSecret(t *testing.T) {
	t.Parallel()
	f := established(t, "reverted", 2)
	f.Set("a", "config: {v: 2}, rollout: {failurePolicy: Halt}, "+f.uses("login"))
	f.Play(scene.FailOn(`{"v":2}`), "a", configv1alpha1.ReasonHalted)
	f.deleteSecret(f.Full("login"))
	f.Await("a", unavailable)

	f.Set("a", "config: {v: 1}, "+f.uses("login"))
	f.Play(scene.Healthy, "a", unavailable)
	f.AssertServed(`{"v":1}`, f.Nodes...)
	f.assertValue("one", f.Nodes...)
}

func TestNamesMergeByPriority(t *testing.T) {
	t.Parallel()
	f := established(t, "merged", 3)
	f.store("other", "two")
	f.Set("b", f.uses("other"))
	held := f.Await("b", configv1alpha1.ReasonConflict)
	require.Len(t, held.Status.Conflicts, 1)
	assert.Equal(t, "spec.secrets.registry", held.Status.Conflicts[0].Path)

	f.Set("b", fmt.Sprintf("priority: 1, nodeNames: [%s], %s", f.Nodes[1], f.uses("other")))
	f.Play(scene.Healthy, "b", configv1alpha1.ReasonRolledOut)
	f.Set("c", fmt.Sprintf("priority: 1, nodeNames: [%s], secrets: {registry: {$delete: true}}", f.Nodes[2]))
	f.Play(scene.Healthy, "c", configv1alpha1.ReasonRolledOut)
	f.assertValue("one", f.Nodes[0])
	f.assertValue("two", f.Nodes[1])
	assert.Empty(t, f.Component(f.Get(f.Nodes[2])).Secrets)
	_, err := f.fetch(f.Nodes[1], f.id(f.Nodes[0]))
	assert.True(t, apierrors.IsNotFound(err), "a value that lost the merge: %v", err)

	// A revision's spec is compared as a whole when it becomes the newest again.
	f.Set("c", "config: {}")
	f.Play(scene.Healthy, "c", configv1alpha1.ReasonRolledOut)
	f.Set("c", fmt.Sprintf("priority: 1, nodeNames: [%s], secrets: {registry: {$delete: true}}", f.Nodes[2]))
	f.Play(scene.Healthy, "c", configv1alpha1.ReasonRolledOut)
	assert.Empty(t, f.Component(f.Get(f.Nodes[2])).Secrets)
}

func TestServerWithoutAccessHoldsOnlyConfigsWithSecretsAndRecovers(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs})
	f, plain := fleet{scene.In(t, c, "denied", 1), t}, scene.In(t, c, "plain", 1)
	f.store("login", "one")
	f.Establish("a", f.uses("login"))
	before := f.Component(f.Get(f.Nodes[0]))

	require.NoError(t, c.Kube.RbacV1().RoleBindings(configv1alpha1.SecretsNamespace).Delete(t.Context(), "nodeconfig-apiserver", metav1.DeleteOptions{}))
	harness.Eventually(t, func(t *assert.CollectT) {
		_, err := f.fetch(f.Nodes[0], before.Secrets["registry"])
		assert.True(t, apierrors.IsServiceUnavailable(err), "want 503, got %v", err)
	})
	require.NoError(t, c.Replica(0).Restart(t.Context()))
	f.Await("a", unavailable, scene.Says("the server may not read Secrets in the namespace nodeconfig-secrets"))
	plain.Establish("a", "config: {}")
	assert.Equal(t, before, f.Component(f.Get(f.Nodes[0])))

	c.Kubectl("apply", "--server-side", "-f", harness.Path(t, "artifacts", "install", "rbac-secrets.yaml"))
	f.Await("a", configv1alpha1.ReasonRolledOut)
	assert.Equal(t, before, f.Component(f.Get(f.Nodes[0])))
	f.assertValue("one", f.Nodes...)
}
