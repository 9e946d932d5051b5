package maintenance

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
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

// It is not parallel, because it takes the rights from every other test.
func TestWithoutTheRightsTheNodeWaitsAndStatusNamesTheOverlay(t *testing.T) {
	s := newSite(t, "rights", 1, "")
	node := s.Nodes[0]
	rbac := harness.Path(t, "artifacts", "components", "maintenance", "rbac.yaml")
	s.Kubectl("delete", "-f", rbac)
	s.ask(node, v1alpha1.DisruptionDrain)
	s.awaitState(node, "MaintenanceOff", "install the overlay maintenance")
	assert.False(t, s.node(node).Spec.Unschedulable)
	s.Kubectl("apply", "-f", rbac)
	s.finish(node)
	s.awaitUnmarked(node)
}
