package nodestate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestLostAgentShowsWhateverItLastReported(t *testing.T) {
	since := metav1.NewTime(time.Date(2026, 3, 1, 13, 0, 0, 0, time.FixedZone("CET", 3600)))
	const text = "the agent is lost since 2026-03-01T12:00:00Z; it has stopped, or cannot reach kube-apiserver"
	for name, served := range map[string][]nodeconfigv1alpha1.Component{
		"not listed": nil,
		"present":    {{Name: "a", State: nodeconfigv1alpha1.ComponentPresent, Hash: "1"}},
		"blocked":    {{Name: "a", State: nodeconfigv1alpha1.ComponentBlocked, Reason: nodeconfigv1alpha1.BlockedConflict}},
	} {
		for _, result := range []nodeconfigv1alpha1.Result{"", nodeconfigv1alpha1.ResultApplied, nodeconfigv1alpha1.ResultFailed} {
			node := Node{Served: served, Reports: []nodeconfigv1alpha1.ComponentStatus{
				{Name: "a", Result: result, ObservedHash: "1", Heartbeats: true, LostSince: &since},
				{Name: "b", Heartbeats: true},
			}}
			state, cause := Of(node.Component("a", false))
			assert.Equal(t, Lost, state, name)
			assert.Equal(t, text, cause, name)
			assert.Equal(t, NotSelected, node.Component("b", false).State(), name)
			assert.Equal(t, Lost, node.State(nil), name)
			assert.Equal(t, metav1.Condition{
				Type: nodeconfigv1alpha1.ConditionReady, Status: metav1.ConditionFalse,
				Reason: nodeconfigv1alpha1.ReasonLost, Message: "a: " + text, LastTransitionTime: since,
			}, node.Ready(metav1.Time{}), name)
		}
	}
}
