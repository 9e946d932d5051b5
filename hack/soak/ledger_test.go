package main

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/internal/usage"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

func inState(state v1alpha1.ComponentState) *v1alpha1.NodeConfig {
	return &v1alpha1.NodeConfig{Spec: v1alpha1.NodeConfigSpec{Components: []v1alpha1.Component{{Name: simulated.Component, State: state}}}}
}

func withSerial(serial int) *v1alpha1.NodeConfig {
	config := inState(v1alpha1.ComponentPresent)
	config.Spec.Components[0].Config = simulated.Document{Serial: serial}.Raw()
	return config
}

func TestLedgerChecksWhatAgentsSee(t *testing.T) {
	for name, test := range map[string]struct {
		events func(*ledger)
		want   error
	}{
		"one node after another":   {func(l *ledger) { l.received("a", withSerial(3)); l.applied("a"); l.received("b", withSerial(3)) }, nil},
		"a deleted node's slot":    {func(l *ledger) { l.received("a", withSerial(3)); l.left("a"); l.received("b", withSerial(3)) }, nil},
		"a newcomer":               {func(l *ledger) { l.received("a", withSerial(3)); l.joined("c"); l.received("c", withSerial(3)) }, nil},
		"two nodes at once":        {func(l *ledger) { l.received("a", withSerial(3)); l.received("b", withSerial(3)) }, errBudgetExceeded},
		"one reboot after another": {func(l *ledger) { l.wentDown("a"); l.applied("a"); l.wentDown("b") }, nil},
		"two reboots at once":      {func(l *ledger) { l.wentDown("a"); l.wentDown("b") }, errTooManyPermits},
		"an older config":          {func(l *ledger) { l.received("a", withSerial(1)) }, errFalseRollback},
		"Absent":                   {func(l *ledger) { l.received("a", inState(v1alpha1.ComponentAbsent)) }, errConfigRemoved},
		"an empty config":          {func(l *ledger) { l.received("a", inState(v1alpha1.ComponentPresent)) }, errConfigRemoved},
		"no component":             {func(l *ledger) { l.received("a", &v1alpha1.NodeConfig{}) }, errConfigRemoved},
		"no NodeConfig":            {func(l *ledger) { l.received("a", nil) }, errConfigRemoved},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(1, 1)
			for _, node := range []string{"a", "b"} {
				l.joined(node)
				l.received(node, withSerial(2))
			}
			ctx := l.begin(t.Context())
			test.events(l)
			assert.ErrorIs(t, l.broken(), test.want)
			assert.ErrorIs(t, context.Cause(ctx), test.want)
		})
	}
}

func TestLedgerChecksEtcdsHistory(t *testing.T) {
	report := v1alpha1.ComponentStatus{Name: simulated.Component, ObservedHash: "hash", ObservedAttemptID: "attempt"}
	wave := func(id statev1alpha1.NodeID) statev1alpha1.Wave {
		return statev1alpha1.Wave{Nodes: map[statev1alpha1.NodeID]string{id: "hash"}}
	}
	const advancing = statev1alpha1.RolloutAdvancing
	for name, test := range map[string]struct {
		rollout      statev1alpha1.Rollout
		acknowledged string
		want         error
	}{
		"a full budget":           {statev1alpha1.Rollout{Phase: advancing, Waves: []statev1alpha1.Wave{wave("a")}}, "a", nil},
		"a slot too many":         {statev1alpha1.Rollout{Phase: advancing, Waves: []statev1alpha1.Wave{wave("a"), wave("b")}}, "a", errBudgetExceeded},
		"a failed node":           {statev1alpha1.Rollout{Phase: advancing, Failed: []statev1alpha1.NodeID{"a"}}, "a", errFalseRollback},
		"a rollback":              {statev1alpha1.Rollout{Phase: statev1alpha1.RolloutRollingBack}, "a", errFalseRollback},
		"a receipt with no write": {statev1alpha1.Rollout{Phase: advancing}, "b", errReportLost},
	} {
		t.Run(name, func(t *testing.T) {
			stored, err := json.Marshal(statev1alpha1.NodeReport{Spec: statev1alpha1.NodeReportSpec{NodeName: "a", Components: []v1alpha1.ComponentStatus{report}}})
			require.NoError(t, err)
			release, err := json.Marshal(statev1alpha1.ComponentRelease{Spec: statev1alpha1.ComponentReleaseSpec{Rollouts: []statev1alpha1.Rollout{test.rollout}}})
			require.NoError(t, err)

			l := newLedger(1, 1)
			_, err = l.checkHistory([]sandbox.EtcdWrite{
				{Key: reportsPrefix + "uid", Value: string(stored)},
				{Key: releasesPrefix + simulated.Component, Value: string(release)},
			}, []receipt{receiptOf(test.acknowledged, report)})
			require.NoError(t, err)
			assert.ErrorIs(t, l.broken(), test.want)
		})
	}
}

func TestLedgerChecksTheHistoryOfPermits(t *testing.T) {
	for held, want := range []error{nil, nil, errTooManyPermits} {
		stored, err := json.Marshal(statev1alpha1.PermitLedger{Spec: statev1alpha1.PermitLedgerSpec{Permits: make([]statev1alpha1.NodePermit, held)}})
		require.NoError(t, err)
		l := newLedger(1, 1)
		_, err = l.checkHistory([]sandbox.EtcdWrite{{Key: permitsPrefix + statev1alpha1.LedgerName, Value: string(stored)}}, nil)
		require.NoError(t, err)
		assert.ErrorIs(t, l.broken(), want)
	}
}

func TestResourceUseMayGrowOnlyByTheHistory(t *testing.T) {
	of := func(heap, history, goroutines int64) resourceUse {
		return resourceUse{Runtime: usage.Runtime{HeapBytes: heap << 20, HistoryBytes: history << 20, Goroutines: goroutines}, replicas: 2}
	}
	earlier := []resourceUse{of(120, 10, 4000), of(130, 30, 4000)}
	assert.NoError(t, of(230, 128, 4020).grownSince(earlier, 1000), "the histories have filled")
	assert.NoError(t, of(125, 0, 4000).grownSince(earlier, 1000), "the histories have expired, and were smaller than their estimate")
	assert.ErrorIs(t, of(170, 50, 4000).grownSince(earlier, 1000), errGrowth, "a leak while they fill, which the first sample would hide")
	assert.ErrorIs(t, of(130, 30, 5000).grownSince(earlier, 1000), errGrowth, "one goroutine left behind by each agent")
}
