package maintenance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

func TestMistakesAreRefusedAtApply(t *testing.T) {
	t.Parallel()
	c := harness.Shared(t)
	for spec, complaint := range map[string]string{
		"maxUnavailable: 0":                         "to stop maintenance, set paused",
		"maxUnavailable: 101%":                      "from 1% to 100%",
		"nodeSelector: {}":                          "must not be empty",
		"waitForPods: {}":                           "as in waitForPods",
		"topologyKey: 'a b'":                        "must be a label key",
		"drainTimeoutSeconds: 0":                    "greater than or equal to 1",
		`windows: [{start: "25:00", duration: 1h}]`: "windows[0].start",
	} {
		assert.Contains(t, c.TryKubectl(policyManifest("bad", spec), "apply", "-f", "-").Stderr, complaint, spec)
	}
}

func TestBadPolicyAndClosedWindowPermitNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "window", 1, `windows: [{start: "00:00", duration: 168h}, {start: "01:00", duration: 1h, timeZone: Mars/Olympus}]`)
	node := s.Nodes[0]
	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "InvalidPolicy", "Mars/Olympus")
	s.awaitPolicy(func(t *assert.CollectT, status *configv1alpha1.MaintenancePolicyStatus) {
		assert.True(t, meta.IsStatusConditionTrue(status.Conditions, configv1alpha1.ConditionStalled))
	})

	s.setPolicy(closedWindow())
	s.awaitState(node, "Window", "the next window of MaintenancePolicy "+s.Name+" opens at")
	s.awaitPolicy(func(t *assert.CollectT, status *configv1alpha1.MaintenancePolicyStatus) {
		assert.NotNil(t, status.NextWindow)
	})
	assert.Empty(t, s.node(node).Annotations)

	s.Kubectl("delete", "maintenancepolicy", s.Name)
	s.finish(node)
}

func TestWithoutTheRightsOrTheCRDsNothingIsPermitted(t *testing.T) {
	t.Parallel()
	s := site{scene.In(t, harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs}), "rights", 1), t}
	s.setPolicy("")
	s.Establish("a", "config: {v: 1}")
	node := s.Nodes[0]
	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "MaintenanceOff", "install the overlay maintenance")
	assert.Contains(t, s.Kubectl("nodeconfig", "maintenance"), "No node can get a permit: the server may not drain nodes")
	assert.False(t, s.node(node).Spec.Unschedulable)

	s.Kubectl("apply", "-f", harness.Path(t, "artifacts", "components", "maintenance", "rbac.yaml"))
	s.finish(node)
	s.awaitUnmarked(node)

	// Deleting the CRD deletes the policy too, which must not open its window.
	s.setPolicy(closedWindow())
	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "Window")
	s.Kubectl("delete", "crd", "maintenancepolicies.config.nodeconfig.dev")
	harness.Eventually(t, func(t *assert.CollectT) {
		assert.NotEmpty(t, s.Kubectl("get", "permitledger", "cluster", "-o", "jsonpath={.spec.off}"))
	})
	assert.Empty(t, s.node(node).Annotations)

	// This is the cluster after an upgrade of the image alone.
	s.Kubectl("delete", "crd", "permitledgers.internal.nodeconfig.dev")
	require.NoError(t, s.Replica(0).Restart(t.Context()))
	require.NoError(t, s.AwaitAPI(t.Context()))
	s.Succeed(node)
	s.Set("a", "config: {v: 2}")
	s.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
}
