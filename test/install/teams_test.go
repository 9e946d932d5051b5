package install

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// caller has the flags with which kubectl acts as someone.
type caller []string

var (
	networkTeam      = caller{"--as=nina", "--as-group=network-team"}
	platformTeam     = caller{"--as=paul", "--as-group=platform-team"}
	garbageCollector = caller{"--as=system:serviceaccount:kube-system:generic-garbage-collector"}
)

func (who caller) does(c *harness.Cluster, stdin string, args ...string) harness.Result {
	return c.TryKubectl(stdin, slices.Concat(args, who)...)
}

// onlyNetworkTeamMay runs a command on a config of the component network, as each team.
func onlyNetworkTeamMay(t *testing.T, c *harness.Cluster, verb, stdin string, args ...string) {
	t.Helper()
	refused := platformTeam.does(c, stdin, args...)
	assert.NotZero(t, refused.ExitCode, args)
	assert.Regexp(t, `paul\s+may\s+not\s+`+verb+`\s`, refused.Stderr, args)
	allowed := networkTeam.does(c, stdin, args...)
	require.Zero(t, allowed.ExitCode, "%q: %s", args, allowed.Stderr)
}

func TestEachTeamWritesOnlyItsOwnComponents(t *testing.T) {
	c := harness.Start(t, sandbox.Options{Overlays: []string{"teams"}, Controllers: true, ServerArgs: []string{"--settle=100ms"}})
	c.Kubectl("apply", "--filename="+harness.Path(t, "artifacts", "examples", "teams", "roles.yaml"))
	harness.Eventually(t, func(t *assert.CollectT) {
		result := platformTeam.does(c, clusterConfig("probe", "network", "{}"), "create", "--dry-run=server", "--filename=-")
		assert.Contains(t, result.Stderr, "paul may not create probe, a config of the component network; "+
			"that needs the verb create on components.config.nodeconfig.dev with the resourceName network")
	})
	node := addNodes(c, "network", 1)[0]

	t.Run("create, update and the rollout commands", func(t *testing.T) {
		c := c.For(t)
		onlyNetworkTeamMay(t, c, "create", clusterConfig("mtu", "network", "{mtu: 1500}"), "create", "--filename=-")
		onlyNetworkTeamMay(t, c, "create", clusterConfig("vlan", "network", "{vlan: 1}"), "apply", "--server-side", "--filename=-")
		c.Kubectl("wait", "--for=condition=Ready", "ccfg/mtu", "ccfg/vlan", "--timeout=90s")
		assert.Contains(t, c.Kubectl("get", "ccfg/mtu", "--output=jsonpath={.metadata.finalizers}"), configv1alpha1.Finalizer)

		onlyNetworkTeamMay(t, c, "update", "", "label", "ccfg/mtu", "reviewed=yes")
		onlyNetworkTeamMay(t, c, "update", "", "nodeconfig", "rollout", "pause", "mtu")
		onlyNetworkTeamMay(t, c, "update", "", "nodeconfig", "rollout", "resume", "mtu")

		_, err := report(t.Context(), c.Client, node, "{name: network}")
		require.NoError(t, err)
		onlyNetworkTeamMay(t, c, "update", clusterConfig("mtu", "network", "{mtu: 9000}"), "apply", "--filename=-")
		// Only a failed rollout can be retried.
		c.Kubectl("wait", "--for=jsonpath={.spec.components[0].attemptID}", "nodeconfig/"+node, "--timeout=90s")
		served := awaitPresent(t, c, node, "network")
		_, err = report(t.Context(), c.Client, node,
			fmt.Sprintf("{name: network, result: Failed, reason: ApplyFailed, observedHash: %q, observedAttemptID: %q}", served.Hash, served.AttemptID))
		require.NoError(t, err)
		c.Kubectl("wait", "--for=condition=Stalled", "ccfg/mtu", "--timeout=90s")
		onlyNetworkTeamMay(t, c, "update", "", "nodeconfig", "rollout", "retry", "mtu")
		onlyNetworkTeamMay(t, c, "update", "", "nodeconfig", "rollout", "undo", "mtu")
		require.NoError(t, c.DeleteNodes(t.Context(), node))
	})

	t.Run("a config cannot move between components", func(t *testing.T) {
		c := c.For(t)
		require.Zero(t, platformTeam.does(c, clusterConfig("motd", "host", "{}"), "create", "--filename=-").ExitCode)
		for name, component := range map[string]string{"motd": "network", "vlan": "host"} {
			result := platformTeam.does(c, "", "patch", "ccfg", name, "--type=merge", `--patch={"spec":{"component":"`+component+`"}}`)
			assert.Contains(t, result.Stderr, "immutable", name)
		}
		assert.Contains(t, networkTeam.does(c, "", "delete", "ccfg/motd").Stderr, "nina may not delete motd")
	})

	t.Run("deletion finishes under every propagation policy", func(t *testing.T) {
		c := c.For(t)
		for _, policy := range []string{"background", "foreground", "orphan"} {
			c.Apply(clusterConfig(policy, "bgp", "{}"))
			c.Kubectl("wait", "--for=condition=Ready", "ccfg/"+policy, "--timeout=90s")
			onlyNetworkTeamMay(t, c, "update", "", "patch", "ccfg/"+policy, "--type=merge", `--patch={"metadata":{"finalizers":null}}`, "--dry-run=server")
			onlyNetworkTeamMay(t, c, "delete", "", "delete", "ccfg/"+policy, "--cascade="+policy, "--timeout=90s")
		}
	})

	// The sandbox's controller manager is an admin, so this makes the collector's requests with its usual account.
	t.Run("the garbage collector needs no role", func(t *testing.T) {
		c := c.For(t)
		c.Apply(clusterConfig("owned", "bgp", "{}"))
		for _, args := range [][]string{
			{"patch", "ccfg/owned", "--type=merge", `--patch={"metadata":{"ownerReferences":null,"labels":{"a":"b"}}}`},
			{"delete", "ccfg/owned", "--timeout=90s"},
		} {
			result := garbageCollector.does(c, "", args...)
			assert.Zero(t, result.ExitCode, result.Stderr)
		}
	})

	t.Run("deleting a collection checks each config", func(t *testing.T) {
		c := c.For(t)
		c.Kubectl("create", "clusterrole", "collections", "--verb=deletecollection", "--resource=clusterconfigs.config.nodeconfig.dev")
		c.Kubectl("create", "clusterrolebinding", "collections", "--clusterrole=collections", "--group=platform-team")
		config, err := c.UserConfig("paul", "platform-team")
		require.NoError(t, err)
		asPlatformTeam := c.ClientFor(config).ConfigV1alpha1().ClusterConfigs()
		harness.Eventually(t, func(collect *assert.CollectT) {
			assert.ErrorContains(collect, asPlatformTeam.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}), "paul may not delete mtu")
		})
		assert.Empty(t, c.Kubectl("get", "ccfg/mtu", "ccfg/vlan", "--output=jsonpath={.items[*].metadata.deletionTimestamp}"))

		c.Apply(clusterConfig("ntp", "host", "{}"))
		_, err = asPlatformTeam.Patch(t.Context(), "ntp", types.MergePatchType, []byte(`{"metadata":{"labels":{"team":"platform"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		require.NoError(t, asPlatformTeam.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "team=platform"}))
		c.Kubectl("wait", "--for=delete", "ccfg/ntp", "--timeout=90s")
	})
}
