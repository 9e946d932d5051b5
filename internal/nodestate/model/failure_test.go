package model

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestSummaryGivesEachFailureOnceWithItsCauseAndTime(t *testing.T) {
	at := func(minute int) *metav1.Time { return new(metav1.Date(2030, 1, 5, 22, minute, 0, 0, time.UTC)) }
	f := newFixture(3)
	f.establish(f.edit(1500))
	f.Configs[0].Status.Conditions = []metav1.Condition{
		{Type: configv1alpha1.ConditionReady, Status: metav1.ConditionFalse}, {Type: configv1alpha1.ConditionStalled, Status: metav1.ConditionTrue},
	}
	f.Configs[0].Status.Failures = []configv1alpha1.Failure{
		{NodeName: "node-02", Reason: "NotRestored"},
		{NodeName: "node-00", Reason: "LinkDown", Message: "eth0", Time: at(1)},
		{NodeName: "deleted", Reason: "NodeTimeout", Message: "silent", Time: at(5)},
	}
	// This one shares the rollout, and so the failures.
	f.Configs = append(f.Configs, *f.Configs[0].DeepCopy())
	f.Configs[1].Name = "other"

	served := []nodeconfigv1alpha1.NodeConfig{{ObjectMeta: metav1.ObjectMeta{Name: "node-00"}}, {ObjectMeta: metav1.ObjectMeta{Name: "node-01"}}}
	served[0].Status.Components = []nodeconfigv1alpha1.ComponentStatus{
		{Name: "net", Result: nodeconfigv1alpha1.ResultFailed, Reason: "LinkDown", Message: "eth0", LastTransitionTime: at(1)},
	}
	served[1].Spec.Components = []nodeconfigv1alpha1.Component{
		{Name: "net", State: nodeconfigv1alpha1.ComponentBlocked, Reason: nodeconfigv1alpha1.BlockedConflict, Message: "a and b"},
	}
	counts := Summarize(NewSnapshot(f.Objects), served).Components[0]
	data, err := json.Marshal([]any{counts.Failures, counts.Blocks})
	require.NoError(t, err)
	assert.JSONEq(t, `[[
		{"node": "deleted", "config": "base", "reason": "NodeTimeout", "message": "silent", "time": "2030-01-05T22:05:00Z"},
		{"node": "node-00", "reason": "LinkDown", "message": "eth0", "time": "2030-01-05T22:01:00Z"},
		{"node": "node-02", "config": "base", "reason": "NotRestored"}
	], [
		{"node": "node-01", "reason": "Conflict", "message": "a and b"}
	]]`, string(data))
}
