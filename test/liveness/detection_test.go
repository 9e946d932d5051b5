//go:build unix

package liveness

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestGoneAgentsAreMarkedUntilTheyReturn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Shared(t), "gone", 4)
	killed, frozen, shared, healthy := f.Nodes[0], f.Nodes[1], f.Nodes[2], f.Nodes[3]
	f.establish()
	neighbour := f.startBeside(shared, "neighbour")
	// A person's watch is no sign of life, even with the agent's own credentials.
	watch := f.KubectlCommand(t.Context(), "--kubeconfig="+f.agents[killed].Dir+"/kubeconfig", "get", "nodeconfig", killed, "--watch")
	require.NoError(t, watch.Start())
	t.Cleanup(func() { _ = watch.Wait() }) // it is killed when the test ends
	before, revision := f.Reported(f.Get(killed)), f.EtcdRevision()

	f.agents[killed].Kill()
	neighbour.Kill()
	require.NoError(t, syscall.Kill(f.agents[frozen].PID(), syscall.SIGSTOP))
	f.awaitLost(killed, frozen, shared)
	writes, _ := f.reportWrites(revision)
	assert.ElementsMatch(t, []string{killed, frozen, shared}, writes)
	assert.Nil(t, f.Reported(f.Get(shared)).LostSince, "the node's other agent is alive")
	assert.Contains(t, f.Get(shared).Status.Conditions[0].Message, "neighbour: the agent is lost since")
	assert.Equal(t, v1alpha1.ReasonApplied, f.Get(healthy).Status.Conditions[0].Reason)

	status := f.TryKubectl("", "nodeconfig", "status").Stdout
	assert.Contains(t, status, fmt.Sprintf("%s has lost its agent on %s, %s", f.Name, killed, frozen))
	assert.Contains(t, status, "neighbour has lost its agent on "+shared)
	assert.Contains(t, f.TryKubectl("", "nodeconfig", "explain", killed).Stdout, f.Name+" on "+killed+": agent lost")
	assert.Regexp(t, killed+" +False +Lost", f.Kubectl("get", "nodeconfig", killed))

	require.NoError(t, f.agents[killed].Start())
	require.NoError(t, neighbour.Start())
	require.NoError(t, syscall.Kill(f.agents[frozen].PID(), syscall.SIGCONT))
	f.awaitLost()
	assert.Equal(t, before, f.Reported(f.Get(killed)))
}

func TestHeartbeatsNeedTheNodesCredentialsAndClearOnlyTheirOwnMark(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Shared(t), "api", 2)
	node, other := f.Nodes[0], f.Nodes[1]
	beat := func(from string, components ...string) ([]byte, error) {
		request := f.AgentClient(from).NodeconfigV1alpha1().RESTClient().Verb(http.MethodPost).Resource("nodeconfigs").Name(node).SubResource("heartbeat")
		for _, component := range components {
			request = request.Param("component", component)
		}
		result := request.Do(t.Context())
		body, _ := result.Raw()
		return body, result.Error()
	}
	_, err := beat(other, f.Name)
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
	_, err = beat(node)
	assert.ErrorContains(t, err, "a heartbeat names 1 to 32 components")
	_, err = beat(node, "a,b")
	assert.ErrorContains(t, err, `"a,b" is not a component's name`)

	written := f.Report(other, v1alpha1.ComponentStatus{LostSince: new(metav1.Now())})
	assert.Nil(t, f.Reported(written).LostSince, "only the server marks an agent")
	f.Report(node, v1alpha1.ComponentStatus{Heartbeats: true})
	f.awaitLost(node)
	assert.NotNil(t, f.Reported(f.Report(node, v1alpha1.ComponentStatus{Heartbeats: true})).LostSince, "a repeated report writes nothing")
	_, err = beat(node, "another")
	require.NoError(t, err)
	assert.NotNil(t, f.Reported(f.Get(node)).LostSince)
	body, err := beat(node, f.Name)
	require.NoError(t, err)
	assert.JSONEq(t, `{"intervalMilliseconds": 3000}`, string(body))
	assert.Nil(t, f.Reported(f.Get(node)).LostSince)

	f.awaitLost(node)
	assert.Nil(t, f.Reported(f.Report(node, v1alpha1.ComponentStatus{Heartbeats: true, Message: "back"})).LostSince)
}

func TestReportsThatNameComponentsAreHeartbeats(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Shared(t), "carried", 2)
	carrying, silent := f.Nodes[0], f.Nodes[1]
	f.Report(carrying, v1alpha1.ComponentStatus{Heartbeats: true})
	revision, client := f.EtcdRevision(), f.AgentClient(carrying).NodeconfigV1alpha1().RESTClient()
	ctx, stop := context.WithCancel(t.Context())
	var reporting wait.Group
	defer reporting.Wait()
	defer stop()
	reporting.Start(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			client.Patch(types.MergePatchType).Resource("nodeconfigs").Name(carrying).SubResource("status").Param("component", f.Name).Body([]byte("{}")).Do(ctx)
		}, time.Second)
	})
	f.Report(silent, v1alpha1.ComponentStatus{Heartbeats: true})
	f.awaitLost(silent)
	_, marked := f.reportWrites(revision)
	assert.Equal(t, []string{silent}, marked)

	stop()
	f.awaitLost(carrying, silent)
}

func TestRestartsAndOutagesMarkOnlyTheAgentsThatDied(t *testing.T) {
	t.Parallel()
	f, ctx := newFleet(t, harness.Start(t, options), "restarts", 4), t.Context()
	f.establish()
	revision := f.EtcdRevision()

	require.NoError(t, f.agents[f.Nodes[0]].Stop(ctx))
	require.NoError(t, f.agents[f.Nodes[0]].Start())
	for _, replica := range f.Replicas() {
		require.NoError(t, replica.Restart(ctx))
	}
	f.RestartServers(f.agents[f.Nodes[1]].Kill)
	f.awaitLost(f.Nodes[1])

	f.Host().Kill()
	f.agents[f.Nodes[2]].Kill()
	require.NoError(t, f.StartHost(ctx))
	f.awaitLost(f.Nodes[1], f.Nodes[2])
	writes, _ := f.reportWrites(revision)
	assert.Equal(t, f.Nodes[1:3], writes)
}

func TestAgentsOfEveryReplicaCostNoWriteUntilOneDiesWithItsReplica(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Start(t, options), "spread", 5)
	leader, err := f.Leader(t.Context())
	require.NoError(t, err)
	follower := f.Replica(1 - leader.Index)
	onLeader, onFollower, witness := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	f.start(onLeader, f.on(leader.Index))
	f.start(onFollower, f.on(follower.Index))
	f.establish()
	revision := f.EtcdRevision()

	f.agents[witness].Kill()
	f.awaitLost(witness)
	assert.Equal(t, 2, f.rollCallWrites(revision), "one roll call is opened and closed, and the follower has nobody to strike out")

	for _, process := range []*sandbox.Process{f.Host(), leader.Process, follower.Process} {
		log, err := os.ReadFile(process.LogFile())
		require.NoError(t, err)
		assert.NotContains(t, string(log), "v1alpha1/heartbeats", "the leader's questions log no errors")
	}

	follower.Kill()
	f.agents[onFollower].Kill()
	f.awaitLost(witness, onFollower)

	require.NoError(t, follower.Start(t.Context()))
	leader.Kill()
	f.agents[onLeader].Kill()
	f.awaitLost(witness, onFollower, onLeader)
	writes, _ := f.reportWrites(revision)
	assert.Equal(t, []string{witness, onFollower, onLeader}, writes)
}

func TestMissingRightsMarkNoHealthyAgent(t *testing.T) {
	t.Parallel()
	f := newFleet(t, harness.Start(t, options), "rights", 3)
	revoke := func(name, resource string) {
		role, err := f.Kube.RbacV1().ClusterRoles().Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource) })
		_, err = f.Kube.RbacV1().ClusterRoles().Update(t.Context(), role, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	leader, err := f.Leader(t.Context())
	require.NoError(t, err)
	onFollower, witness, refused := f.Nodes[0], f.Nodes[1], f.Nodes[2]
	f.start(onFollower, f.on(1-leader.Index))
	f.start(witness, f.on(leader.Index))
	f.establish()
	revision := f.EtcdRevision()

	// The leader cannot ask the follower any more, so that has to answer the roll call.
	revoke("nodeconfig-apiserver", "heartbeats")
	revoke("nodeconfig-agent", "nodeconfigs/heartbeat")
	harness.Eventually(t, func(t *assert.CollectT) { assert.False(t, f.Reported(f.Get(refused)).Heartbeats) })
	f.agents[witness].Kill()
	f.awaitLost(witness)
	_, marked := f.reportWrites(revision)
	assert.Equal(t, []string{witness}, marked)
	assert.Greater(t, f.rollCallWrites(revision), 2)
	assert.Equal(t, v1alpha1.ResultApplied, f.Reported(f.Get(refused)).Result)
}
