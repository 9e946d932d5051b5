package rollout

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// A site starts on a Tuesday.
var (
	saturdays = []configv1alpha1.Window{{Days: []configv1alpha1.Day{"Sat"}, Start: "23:00", Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "UTC"}}
	saturday  = time.Date(2030, 1, 5, 23, 0, 0, 0, time.UTC)
	week      = 7 * 24 * time.Hour
)

// scene is a site whose components are established, and a record of its reboots.
type scene struct {
	*site
	t *testing.T
	// rebooted has a node's name for each change that asked for a reboot.
	rebooted []string
}

// newScene puts the nodes into two racks in turn.
func newScene(t *testing.T, nodes int, policy configv1alpha1.MaintenancePolicySpec) *scene {
	s := &scene{site: newSite(), t: t}
	s.disrupted = func(_ *cluster, name, _ string, disruption nodeconfigv1alpha1.Disruption) {
		if disruption == nodeconfigv1alpha1.DisruptionReboot {
			s.rebooted = append(s.rebooted, name)
		}
	}
	for i := range nodes {
		s.addMachine(fmt.Sprint("n", i), map[string]string{"rack": fmt.Sprint(i % 2)})
	}
	s.addPolicy("all", policy)
	for _, c := range s.components() {
		c.apply("base", content("", 0, `{"base":0}`), oneByOne)
	}
	s.pass(time.Minute)
	return s
}

func (s *scene) pass(d time.Duration) {
	require.True(s.t, s.runUntil(s.now.Add(d), func() bool { return false }))
}

func (s *scene) until(done func() bool) {
	require.True(s.t, s.runUntil(s.now.Add(week), done) && done(), s.describe())
}

func (s *scene) inPhase(phase statev1alpha1.PermitPhase) string {
	s.until(func() bool { return len(s.ledger.Permits) > 0 && s.ledger.Permits[0].Phase == phase })
	return s.ledger.Permits[0].NodeName
}

func (s *scene) status(config string) *Status { return s.host.outcome.Statuses[config] }

func (s *scene) kernel(value string, policy configv1alpha1.RolloutPolicy) {
	s.host.apply("kernel", content("", 0, fmt.Sprintf(`{"kernel":%q}`, value)), policy)
}

func (s *scene) protectPods(protect bool) {
	for _, m := range s.machines {
		m.protectsPod = protect
	}
}

func inParallel(slots int32) configv1alpha1.RolloutPolicy {
	return configv1alpha1.RolloutPolicy{CanaryNodes: new(int32(0)), MaxUnavailable: new(intstr.FromInt32(slots))}
}

func TestSaturdaysRebootDoesNotHoldUpTuesdaysFix(t *testing.T) {
	s := newScene(t, 4, configv1alpha1.MaintenancePolicySpec{Windows: saturdays})
	s.kernel("1", oneByOne)
	s.pass(time.Minute)
	status := s.status("kernel")
	assert.Equal(t, "WaitingForPermit", status.Reason)
	assert.Equal(t, "waiting for a permit for 4 nodes (n0, n1, n2, ...): the next window of MaintenancePolicy all opens at 2030-01-05T23:00:00Z", status.Message)
	assert.Equal(t, saturday, status.WaitingUntil.UTC())
	assert.Equal(t, configv1alpha1.NodeCounts{Selected: 4}, status.Nodes)
	require.Len(t, status.Permits, 4)
	assert.Equal(t, "Window", status.Permits[0].Reason)

	s.host.apply("fix", content("", 0, `{"fix":1}`), oneByOne)
	s.pass(time.Minute)
	assert.Equal(t, "rolled out", s.status("fix").Message)
	writes := s.host.writes
	s.pass(saturday.Sub(s.now) - time.Second)
	assert.Equal(t, writes, s.host.writes)
	assert.Empty(t, s.rebooted)

	s.pass(time.Hour)
	assert.Equal(t, "rolled out", s.status("kernel").Message)
	assert.ElementsMatch(t, s.host.nodeNames(), s.rebooted)
}

func TestRepairThatWaitsDoesNotHoldUpAFix(t *testing.T) {
	s := newScene(t, 4, configv1alpha1.MaintenancePolicySpec{Windows: saturdays})
	for _, name := range []string{"n0", "n1", "n2"} {
		s.machines[name].agents["host"].drifted = true
	}
	s.pass(time.Minute)
	s.host.apply("fix", content("", 0, `{"fix":1}`), oneByOne)
	s.pass(time.Minute)
	assert.Equal(t, Ready, s.status("fix").State)
	assert.Contains(t, s.status("fix").Message, "rolled out; waiting for a permit for 3 nodes")
}

func TestStoppedRolloutTakesBackOnlyASlotWithoutItsPermit(t *testing.T) {
	for name, stop := range map[string]func(*scene){
		"pause":    func(s *scene) { s.host.changeConfig("kernel", func(config *Config) { config.Policy.Paused = true }) },
		"deletion": func(s *scene) { s.host.delete("kernel") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, 3, configv1alpha1.MaintenancePolicySpec{})
			before := s.host.served("n0").Hash
			s.kernel("1", inParallel(3))
			s.until(func() bool { return len(s.rebooted) > 0 })
			stop(s)
			s.pass(10 * time.Second)
			assert.Equal(t, s.rebooted, s.host.slots())
			for _, node := range s.host.nodeNames() {
				assert.Equal(t, node != s.rebooted[0], s.host.served(node).Hash == before, node)
			}
			s.pass(time.Hour)
			assert.Len(t, slices.Compact(s.rebooted), 1)
			assert.Empty(t, s.ledger.Permits)
		})
	}
}

func TestHaltReturnsWaitingNodesToTheRevisionsOfAnEarlierRollout(t *testing.T) {
	s := newScene(t, 3, configv1alpha1.MaintenancePolicySpec{})
	policy := inParallel(3)
	policy.FailurePolicy, policy.MinReadySeconds = configv1alpha1.FailurePolicyHalt, 3600
	s.host.apply("kernel", content("", 0, `{"harmless":1}`), policy)
	s.pass(time.Minute)
	s.kernel("bad", policy)
	s.pass(time.Hour)
	assert.Equal(t, "Halted", s.status("kernel").Reason)
	assert.Len(t, s.status("kernel").Failures, 1)
	require.Len(t, s.rebooted, 2)
	for _, node := range slices.DeleteFunc(s.host.nodeNames(), func(name string) bool { return name == s.rebooted[0] }) {
		assert.JSONEq(t, `{"base":0,"harmless":1}`, string(s.host.served(node).Config.Bytes()))
	}
}

func TestBlockedDrainsFailNothingAndKeepNoTurn(t *testing.T) {
	s := newScene(t, 3, configv1alpha1.MaintenancePolicySpec{})
	s.protectPods(true)
	policy := inParallel(2)
	policy.NodeTimeoutSeconds = new(int32(10))
	s.kernel("1", policy)
	node := s.inPhase(statev1alpha1.PermitDraining)
	s.pass(time.Minute)
	assert.Contains(t, s.status("kernel").Message, "maintenance of node "+node+" is in phase Draining: a Pod may not be evicted; waiting for a permit for node")
	assert.Empty(t, s.status("base").Permits)

	s.host.apply("fix", content("", 0, `{"fix":1}`), oneByOne)
	s.pass(3 * drainTimeout)
	assert.Equal(t, Ready, s.status("fix").State)
	s.protectPods(false)
	s.pass(time.Hour)
	assert.Equal(t, "rolled out", s.status("kernel").Message)
	assert.ElementsMatch(t, s.host.nodeNames(), s.rebooted)
}

func TestNodeThatDoesNotComeBackFailsItsSlotsAtTheRebootTimeout(t *testing.T) {
	s := newScene(t, 1, configv1alpha1.MaintenancePolicySpec{})
	s.net.apply("other", content("", 0, `{"other":1}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(60))})
	s.kernel("brick", oneByOne)
	s.inPhase(statev1alpha1.PermitApplying)
	s.pass(rebootTimeout - time.Second)
	assert.Equal(t, []string{"Canary", "Canary"}, []string{s.status("kernel").Reason, s.net.outcome.Statuses["other"].Reason})
	s.pass(2 * time.Second)
	for _, status := range []*Status{s.status("kernel"), s.net.outcome.Statuses["other"]} {
		require.Len(t, status.Failures, 1)
		assert.Equal(t, "the Node was not Ready 2m30s after its permit was served", status.Failures[0].Message)
	}
}

func TestRebootByOthersFailsASlotThatWaits(t *testing.T) {
	s := newScene(t, 2, configv1alpha1.MaintenancePolicySpec{})
	s.protectPods(true)
	s.kernel("1", oneByOne)
	s.machines[s.inPhase(statev1alpha1.PermitDraining)].mustReboot = true
	s.pass(time.Minute)
	assert.Contains(t, s.status("kernel").Message, "(NodeNotReady) and rolled back")
}

func TestRollbackNeedsNoWindow(t *testing.T) {
	s := newScene(t, 3, configv1alpha1.MaintenancePolicySpec{Windows: saturdays})
	s.kernel("1", configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(0)), MinReadySeconds: 2400})
	s.until(func() bool { return s.now.After(saturday.Add(time.Hour)) || len(s.rebooted) == 2 })
	s.pass(30 * time.Minute)
	s.machines[s.rebooted[1]].mustReboot = true
	s.pass(time.Hour)
	assert.Equal(t, "RolledBack", s.status("kernel").Reason)
	for name, m := range s.machines {
		assert.Empty(t, m.agents["host"].runs.Kernel, name)
	}
}

func TestRolloutPrefersTheRackThatIsUnderMaintenance(t *testing.T) {
	s := newScene(t, 8, configv1alpha1.MaintenancePolicySpec{TopologyKey: "rack", MaxUnavailable: new(intstr.FromInt32(2))})
	// The other component keeps rack 1 under maintenance.
	s.net.apply("unit", content("rack=1", 0, `{"unit":"1"}`), configv1alpha1.RolloutPolicy{CanarySeconds: new(int32(3600))})
	s.inPhase(statev1alpha1.PermitSoaking)
	s.kernel("1", inParallel(6))
	s.pass(30 * time.Minute)
	require.GreaterOrEqual(t, len(s.rebooted), 3)
	assert.Subset(t, []string{"n1", "n3", "n5", "n7"}, s.rebooted)
	s.pass(3 * time.Hour)
	assert.ElementsMatch(t, s.host.nodeNames(), s.rebooted)
}

func TestCordonedNodeGoesFirstWhenItUsesUpTheBudget(t *testing.T) {
	for _, cordoned := range []string{"n0", "n1", "n2"} {
		s := newScene(t, 3, configv1alpha1.MaintenancePolicySpec{})
		s.machines[cordoned].foreignCordon = true
		s.kernel("1", oneByOne)
		s.pass(time.Hour)
		assert.Equal(t, []string{cordoned}, s.rebooted)
		assert.Equal(t, "WaitingForPermit", s.status("kernel").Reason)
		assert.Contains(t, s.status("kernel").Message, "is used by "+cordoned+" (Cordoned)")
	}
}

func TestComponentsShareReboots(t *testing.T) {
	boots := func(lead int) (boots int) {
		s := newScene(t, 8, configv1alpha1.MaintenancePolicySpec{})
		s.kernel("1", oneByOne)
		s.until(func() bool { return len(s.rebooted) >= lead })
		s.net.apply("kernel", content("", 0, `{"kernel":"1"}`), oneByOne)
		s.pass(time.Hour)
		require.Len(t, s.rebooted, 16)
		for _, m := range s.machines {
			boots += m.boots
		}
		return boots
	}
	assert.Equal(t, 8, boots(0))
	assert.Less(t, boots(2), 14)
}

func TestNodeChangesWaitForTheWindowWithoutSlots(t *testing.T) {
	s := newScene(t, 4, configv1alpha1.MaintenancePolicySpec{Windows: saturdays})
	s.host.componentPolicy = &Policy{}
	s.host.apply("kernel", content("role=x", 0, `{"kernel":"1"}`), oneByOne)
	s.pass(time.Minute)
	for _, name := range s.host.nodeNames() {
		s.host.relabel(name, "role", "x")
	}
	s.pass(time.Minute)
	writes := s.host.writes
	s.pass(24 * time.Hour)
	assert.Equal(t, writes, s.host.writes)
	assert.Empty(t, s.host.slots())
	assert.Equal(t, "WaitingForPermit", s.status("kernel").Reason)
	assert.Equal(t, saturday, s.status("kernel").WaitingUntil.UTC())
	s.pass(week)
	assert.ElementsMatch(t, s.host.nodeNames(), s.rebooted)
}

func TestOnlyNodeThatCanProveAChangeFailsItOnce(t *testing.T) {
	s := newScene(t, 2, configv1alpha1.MaintenancePolicySpec{})
	policy := inParallel(2)
	policy.MinReadySeconds, policy.MaxFailures = 3600, new(intstr.FromInt32(1))
	s.host.apply("kernel", content("", 0, `{"harmless":1}`), policy)
	s.pass(time.Minute)
	// The node of the other rack has only to go back to the stable revisions, which proves nothing.
	policy.CanaryNodes, policy.MinReadySeconds = nil, 0
	s.host.apply("kernel", content("rack=0", 0, `{"kernel":"bad"}`), policy)
	s.pass(time.Hour)
	assert.Equal(t, "RolledBack", s.status("kernel").Reason)
	assert.Equal(t, []string{"n0", "n0"}, s.rebooted)
}
