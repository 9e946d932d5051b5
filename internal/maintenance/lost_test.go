package maintenance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

func TestLostAgentGetsNoPermitAndUsesTheBudgetOfItsComponent(t *testing.T) {
	in := Input{Policies: policies(t, "maxUnavailable: 2"), Nodes: fleet(3), Now: tuesday}
	in.Nodes[0].Reports[0].LostSince = &metav1.Time{}
	out := Step(in)
	assert.Equal(t, []string{"", "Draining", "Budget"}, states(in, out))
	assert.Contains(t, out.Standings["n2"].Wait.Message, "n0 (AgentLost)")

	in = Input{Nodes: fleet(2), Now: tuesday}
	in.Nodes[1].Reports = append(in.Nodes[1].Reports, nodeconfigv1alpha1.ComponentStatus{Name: "net", LostSince: &metav1.Time{}})
	assert.Equal(t, []string{"Draining", "Budget"}, states(in, Step(in)), "no change of net needs a permit")

	// The node's other agent needs no spare budget, unless another node has used it up.
	in.Nodes[0].Deferred = []string{"net"}
	assert.Equal(t, []string{"Budget", "Draining"}, states(in, Step(in)))
	in.Nodes[0].Cordoned, in.Nodes[0].Reports[0].Needs = true, nil
	assert.Equal(t, "Budget", states(in, Step(in))[1])
}

func TestLosingTheAgentEndsItsDrainButNotAServedPermit(t *testing.T) {
	in := draining(t, "", WaitDisruptionBudget)
	in.Nodes[0].Reports[0].LostSince = &metav1.Time{}
	assert.Empty(t, Step(in).Ledger.Permits)

	in = draining(t, "rebootTimeoutSeconds: 60", "")
	in.Ledger = Step(in).Ledger
	in.Nodes[0].Reports[0].LostSince = &metav1.Time{}
	out := Step(in)
	require.Equal(t, []string{"Applying"}, states(in, out))
	assert.True(t, out.Outlooks["n0"].MayBeRebooting(tuesday.Add(time.Minute-1)))
	assert.False(t, out.Outlooks["n0"].MayBeRebooting(tuesday.Add(time.Minute)))
}
