package view

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

func TestDeletionUndoesANewConfigButNotARestoredOne(t *testing.T) {
	undo := func(status configv1alpha1.ClusterConfigStatus) *Action {
		config := &configv1alpha1.ClusterConfig{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Status: status}
		return NewWorld(stateWith(), Session{}, time.Time{}).undo(model.Config{ClusterConfig: config}, &model.History{})
	}
	stalled := func(reason string) configv1alpha1.ClusterConfigStatus {
		return configv1alpha1.ClusterConfigStatus{UpdateRevision: "web-1", Conditions: []metav1.Condition{{Type: configv1alpha1.ConditionReady, Reason: reason}}}
	}
	halted := undo(stalled(configv1alpha1.ReasonHalted))
	require.NotNil(t, halted)
	assert.Equal(t, "kubectl delete clusterconfig web", halted.Command)
	assert.Nil(t, undo(stalled(configv1alpha1.ReasonReleaseStateMissing)))
	assert.Nil(t, undo(configv1alpha1.ClusterConfigStatus{}), "a restore drops the status")
}
