package upgrade

import (
	"log/slog"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	agentcluster "nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

func TestReportsWithDriftArriveAtEveryStepOfTheServersUpgrade(t *testing.T) {
	oldServer, newServer := released.Program(t, server), harness.Program(t, server)
	c := start(t, oldServer, 2)
	applyCRDs := func(source string) {
		c.Kubectl("apply", "--server-side", "--force-conflicts", "-k", filepath.Join(source, "artifacts", "crds"))
	}
	applyCRDs(released.Source(t))
	s := scene.In(t, c.Cluster, "web", 1)
	node := s.Nodes[0]

	client := agentcluster.New(func() (*rest.Config, error) { return c.Config(), nil }, node, slog.New(slog.DiscardHandler))
	reporter := client.Reporter(s.Name, "v1")
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { client.Watch(t.Context()) })
	running.Go(func() { reporter.Run(t.Context()) })

	drift := []v1alpha1.Difference{{Resource: "file:/etc/motd", Message: "content differs"}}
	deliver := func(hash string) (stored v1alpha1.ComponentStatus) {
		t.Helper()
		report := v1alpha1.ComponentStatus{Name: s.Name, ObservedHash: hash, Result: v1alpha1.ResultApplied, Repairs: 3}
		report.SetDifferences(drift)
		reporter.Set(report)
		harness.Eventually(t, func(t *assert.CollectT) {
			stored = s.Reported(&s.List(t)[0])
			assert.Equal(t, hash, stored.ObservedHash)
			assert.False(t, reporter.Stats().Pending)
		})
		return stored
	}
	// Whatever a repeat writes comes before the report of the next change.
	requireQuietRepeat := func(hash, next string) {
		t.Helper()
		revision := c.EtcdRevision()
		deliver(hash)
		deliver(next)
		require.Len(t, s.Writes(revision), 1)
	}

	t.Log("the released server and CRDs")
	assert.Nil(t, deliver("a").Drift)
	requireQuietRepeat("a", "b")

	t.Log("this server with the released CRDs, which drop the drift")
	c.restart(t, currentReplica, newServer)
	require.NoError(t, c.Replica(releasedReplica).Stop(t.Context()))
	assert.Nil(t, deliver("c").Drift)
	requireQuietRepeat("c", "d")

	t.Log("this server and these CRDs: the drift appears without a change")
	applyCRDs(harness.Path(t))
	c.restart(t, currentReplica, newServer)
	harness.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, &drift, s.Reported(&s.List(t)[0]).Drift) })
	requireQuietRepeat("d", "e")

	t.Log("a released replica, which shows no drift, judges preconditions alike")
	c.restart(t, releasedReplica, oldServer)
	precondition := func(from, to int) error {
		read := list(t, s, from).Items[0]
		_, err := nodeConfigs(s, to).UpdateStatus(t.Context(), &read, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	require.Len(t, list(t, s, currentReplica).Items[0].Status.Conditions, 2)
	assert.NoError(t, precondition(currentReplica, releasedReplica))
	assert.NoError(t, precondition(releasedReplica, currentReplica))
	stale := list(t, s, releasedReplica).Items[0]

	t.Log("the released replica alone, with stored drift")
	require.NoError(t, c.Replica(currentReplica).Stop(t.Context()))
	assert.Nil(t, deliver("f").Drift)
	_, err := nodeConfigs(s, releasedReplica).UpdateStatus(t.Context(), &stale, metav1.UpdateOptions{})
	assert.True(t, apierrors.IsConflict(err), "%v", err)
}
