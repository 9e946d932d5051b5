package secrets

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// It follows the steps of docs/operations.md.
func TestRestoreInMidRotationKeepsBothValues(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs})
	f := fleet{scene.In(t, c, "restored", 2), t}
	f.store("login", "one")
	f.Establish("a", f.uses("login"))
	canary := f.rotate("bad")
	given := f.Component(f.Get(canary))

	const kinds = "clusterconfigs,configrevisions,componentreleases,nodereports"
	require.NoError(t, c.Replica(0).Stop(t.Context()))
	objects := c.Kubectl("get", kinds, "-o", "yaml")
	secrets := c.Kubectl("-n", configv1alpha1.SecretsNamespace, "get", "secrets", "-o", "yaml")
	c.Kubectl("patch", "clusterconfig", f.Full("a"), "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	c.Kubectl("delete", kinds, "--all")
	c.Kubectl("-n", configv1alpha1.SecretsNamespace, "delete", "secrets", "--all")
	c.Kubectl("apply", "--server-side", "-f", harness.Path(t, "artifacts", "install", "namespaces.yaml"))
	c.KubectlStdin(secrets, "create", "-f", "-")
	c.KubectlStdin(objects, "create", "-f", "-")
	require.NoError(t, c.Replica(0).Start(t.Context()))

	f.Await("a", configv1alpha1.ReasonCanary)
	assert.Equal(t, given, f.Component(f.Get(canary)))
	f.assertValue("bad", canary)
	f.Play(f.failOn("bad"), "a", configv1alpha1.ReasonRolledBack)
	f.assertValue("one", f.Nodes...)
}
