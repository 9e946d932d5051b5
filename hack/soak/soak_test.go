package main

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// The admin does on purpose what the server must never do by itself.
func TestChecksFailOnARealCluster(t *testing.T) {
	c := harness.Start(t, sandboxOptions())
	ctx, cancel := context.WithTimeout(t.Context(), 4*harness.Timeout)
	defer cancel()
	s := newSoak(settings{nodes: 40, seed: 1, nodeTimeout: time.Minute}, c.Sandbox, io.Discard)
	defer s.fleet.Stop()
	require.NoError(t, s.populate(ctx))

	finish := func(ctx context.Context) error {
		_, err := simulated.AwaitFinished(ctx, c.Sandbox, configName)
		if err == nil {
			_, err = s.fleet.Await(ctx, "report", func(state simulated.State) bool { return state.Serial == s.serial && state.Reported() })
		}
		return err
	}
	forgive := func() {
		s.ledger.mu.Lock()
		defer s.ledger.mu.Unlock()
		clear(s.ledger.violations)
		s.ledger.budget = s.nodes
	}

	s.policy.MaxUnavailable = new(intstr.FromString("100%"))
	require.ErrorIs(t, s.rollOut(ctx, noFault), errBudgetExceeded)
	require.NoError(t, finish(ctx))
	forgive()

	require.NoError(t, s.allowPermits(ctx, s.nodes))
	require.ErrorIs(t, s.rollOut(ctx, noFault), errTooManyPermits)
	require.NoError(t, finish(ctx))
	s.ledger.mu.Lock()
	s.ledger.permitBudget = s.nodes
	s.ledger.mu.Unlock()
	forgive()

	require.ErrorIs(t, s.rollOut(ctx, fault{cause: func(_ *soak, ctx context.Context) error {
		require.NoError(t, finish(ctx))
		c.Kubectl("delete", "nodereport", c.Kubectl("get", "node", "node-00000", "--output=jsonpath={.metadata.uid}"))
		return nil
	}}), errReportLost)
	forgive()

	configs := c.Client.ConfigV1alpha1().ClusterConfigs()
	require.ErrorIs(t, s.rollOut(ctx, fault{cause: func(_ *soak, ctx context.Context) error {
		require.NoError(t, finish(ctx)) // or slots that wait for a permit would first be taken back
		return configs.Delete(ctx, configName, metav1.DeleteOptions{})
	}}), errConfigRemoved)
	harness.Eventually(t, func(t *assert.CollectT) {
		_, err := configs.Get(ctx, configName, metav1.GetOptions{})
		assert.True(t, apierrors.IsNotFound(err))
	})
	// Nodes are served Absent until the next rollout reaches them. The removal is therefore
	// not forgiven: only the first violation of each kind ends a rollout.
	require.NotErrorIs(t, s.ledger.broken(), errFalseRollback)

	// Every node is a canary that keeps its slot, so this node holds a slot when it turns NotReady.
	s.policy.CanaryNodes, s.policy.CanarySeconds = new(int32(s.nodes)), new(int32(3600))
	require.ErrorIs(t, s.rollOut(ctx, fault{cause: func(*soak, context.Context) error {
		return c.SetNodeReady(ctx, "node-00001", false)
	}}), errFalseRollback)
}
