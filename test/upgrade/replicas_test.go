package upgrade

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	typed "nodeconfig.dev/nodeconfig/generated/clientset/versioned/typed/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/doctor"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

// The indexes of the replicas, once one of them has been upgraded.
const (
	releasedReplica = 0
	currentReplica  = 1
)

func TestReleasedReplicaWorksBesideACurrentOne(t *testing.T) {
	programs := [2]string{releasedReplica: released.Program(t, server), currentReplica: harness.Program(t, server)}
	c := start(t, programs[releasedReplica], 2)
	requireRuns(t, c.Replica(releasedReplica).Process, programs[releasedReplica])

	// The released version stores revisions, a release and reports before the upgrade.
	stored := scene.In(t, c.Cluster, "stored", 3)
	stored.Set("base", `config: {id: {$cel: node.name}, mtu: 1500, gone: 1, pools: [{name: a}]},
		schema: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {ttl: {type: integer, default: 64}}}`)
	stored.Await("base", configv1alpha1.ReasonNoAgents)
	stored.Set("pin", fmt.Sprintf(`priority: 1, nodeNames: [%s], config: {mtu: 9000, gone: {$delete: true}}`, stored.Nodes[0]))
	stored.Await("pin", configv1alpha1.ReasonNoAgents)
	stored.Succeed(stored.Nodes[0])
	stored.Fail(stored.Nodes[1])
	before := list(t, stored, releasedReplica)
	t.Run("doctor finds that the server is older than the plugin", func(t *testing.T) {
		report, err := doctor.Examine(t.Context(), c.Config(), "dev")
		require.NoError(t, err)
		assert.Contains(t, fmt.Sprint(report.Findings), "versions Problem the server tells no version")
	})
	c.restart(t, currentReplica, programs[currentReplica])

	t.Run("both serve the same content", func(t *testing.T) {
		assert.Equal(t, content(before), content(requireSameContent(t, stored)))
	})
	for name, replicas := range map[string][2]int{
		"forward":  {releasedReplica, currentReplica},
		"backward": {currentReplica, releasedReplica},
	} {
		t.Run("watches resume "+name, func(t *testing.T) {
			testWatchResumption(t, scene.In(t, c.For(t), "watch"+name, 2), replicas[0], replicas[1])
		})
		t.Run("reports and preconditions pass "+name, func(t *testing.T) {
			testPreconditions(t, scene.In(t, c.For(t), "report"+name, 1), replicas[0], replicas[1])
		})
	}

	t.Run("leadership passes each way in mid-rollout", func(t *testing.T) {
		s := scene.In(t, c.For(t), "lead", 5)
		makeLeader := func(replica int) {
			t.Helper()
			other := 1 - replica
			require.NoError(t, c.Replica(other).Stop(t.Context()))
			leader, err := c.Leader(t.Context())
			require.NoError(t, err)
			require.Equal(t, replica, leader.Index)
			c.restart(t, other, programs[other])
		}
		makeLeader(releasedReplica)
		s.Establish("a", `config: {v: 1}`)
		seen := s.Record()
		s.Set("a", `config: {v: 2}, rollout: {maxUnavailable: 1, nodeTimeoutSeconds: 3000}`)

		// Each leader takes over the other's open slot, closes it and opens the next.
		for done, leader := range []int{currentReplica, releasedReplica, currentReplica} {
			node := s.AwaitSlots(1)[0]
			slot := s.Component(s.Get(node))
			makeLeader(leader)
			s.AwaitReconciler()
			requireSameContent(t, s)
			assert.Equal(t, slot, s.Component(s.Get(node)), "the slot survives the change of leader")
			assert.Len(t, s.Having(`{"v":2}`), done+1)
			s.Succeed(node)
		}
		s.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledOut)
		assert.Equal(t, 1, s.PeakSlots)
		seen.Assert(s.Nodes, `{"v":1}`, `{"v":2}`)

		// The current version begins a rollback, and the released one finishes it.
		s.Set("a", `config: {v: 3}, rollout: {nodeTimeoutSeconds: 3000}`)
		s.Succeed(s.AwaitSlots(1)...)
		s.Fail(s.AwaitSlots(1)[0])
		s.Await("a", configv1alpha1.ReasonRollingBack)
		makeLeader(releasedReplica)
		s.Play(scene.Healthy, "a", configv1alpha1.ReasonRolledBack)
		requireSameContent(t, s)
		s.AssertServed(`{"v":2}`)
	})
}

// testWatchResumption resumes on one replica from the resourceVersions that the
// other gave to a list and to an event. It changes each kind of input once.
func testWatchResumption(t *testing.T, s *scene.Scene, from, to int) {
	s.Set("a", `config: {v: 1}`)
	s.Await("a", configv1alpha1.ReasonNoAgents)
	s.Spread()
	listed := list(t, s, from)
	source := watchFrom(t, s, from, listed.ResourceVersion)
	afterList := watchFrom(t, s, to, listed.ResourceVersion)

	previous := listed.ResourceVersion
	for _, change := range []struct {
		apply func()
		event watch.EventType
		node  string
	}{
		{func() { s.Relabel("rack", "1", s.Nodes[0]) }, watch.Modified, s.Nodes[0]},
		{func() { s.Succeed(s.Nodes[1]) }, watch.Modified, s.Nodes[1]},
		{func() {
			s.Set("b", fmt.Sprintf(`nodeNames: [%s], config: {w: 1}`, s.Nodes[0]))
			s.Await("b", configv1alpha1.ReasonNoAgents)
		}, watch.Modified, s.Nodes[0]},
		{func() { s.Join(s.Full("late"), nil) }, watch.Added, s.Full("late")},
		{func() { s.Leave(s.Full("late")) }, watch.Deleted, s.Full("late")},
		{func() { s.Relabel("rack", "2", s.Nodes[1]) }, watch.Modified, s.Nodes[1]},
	} {
		change.apply()
		want := expect(t, source, change.event, change.node)
		s.Spread()
		// The second watch starts after the change, so it must replay the event.
		for _, w := range []watch.Interface{afterList, watchFrom(t, s, to, previous)} {
			got := expect(t, w, change.event, change.node)
			assert.Equal(t, withoutVersion(*want), withoutVersion(*got))
		}
		previous = want.ResourceVersion
	}
}

// testPreconditions writes through one replica with the resourceVersions of the other.
func testPreconditions(t *testing.T, s *scene.Scene, reader, writer int) {
	s.Establish("a", `config: {v: 1}`)
	ctx, node := t.Context(), s.Nodes[0]
	get := func() *v1alpha1.NodeConfig {
		t.Helper()
		config, err := nodeConfigs(s, reader).Get(ctx, node, metav1.GetOptions{})
		require.NoError(t, err)
		return config
	}

	read := get()
	read.Status.Components[0].Message = "first"
	written, err := nodeConfigs(s, writer).UpdateStatus(ctx, read, metav1.UpdateOptions{})
	require.NoError(t, err)
	assert.Equal(t, "first", s.Reported(get()).Message)

	read.Status.Components[0].Message = "stale"
	for _, replica := range []int{reader, writer} {
		_, err = nodeConfigs(s, replica).UpdateStatus(ctx, read, metav1.UpdateOptions{})
		assert.True(t, apierrors.IsConflict(err), "replica %d: %v", replica, err)
	}

	written.Status.Components[0].Message = "second"
	_, err = nodeConfigs(s, reader).UpdateStatus(ctx, written, metav1.UpdateOptions{})
	require.NoError(t, err)

	// Server-side apply needs the managed fields that the other replica stored.
	for i, replica := range []int{writer, reader} {
		report := v1alpha1.ComponentStatus{Name: "other", Message: fmt.Sprint("applied ", i)}
		_, err = scene.Send(ctx, s.ReplicaClient(replica), node, read.UID, report)
		require.NoError(t, err)
	}
	messages := map[string]string{}
	for _, report := range requireSameContent(t, s).Items[0].Status.Components {
		messages[report.Name] = report.Message
	}
	assert.Equal(t, map[string]string{s.Name: "second", "other": "applied 1"}, messages)
}

func nodeConfigs(s *scene.Scene, replica int) typed.NodeConfigInterface {
	return s.ReplicaClient(replica).NodeconfigV1alpha1().NodeConfigs()
}

func list(t *testing.T, s *scene.Scene, replica int) *v1alpha1.NodeConfigList {
	t.Helper()
	result, err := nodeConfigs(s, replica).List(t.Context(), s.Selection())
	require.NoError(t, err)
	require.NotEmpty(t, result.Items)
	return result
}

// requireSameContent returns the scene's NodeConfigs, on which both replicas must agree.
func requireSameContent(t *testing.T, s *scene.Scene) *v1alpha1.NodeConfigList {
	t.Helper()
	fromReleased, fromCurrent := list(t, s, releasedReplica), list(t, s, currentReplica)
	require.Equal(t, content(fromReleased), content(fromCurrent))
	return fromCurrent
}

func content(list *v1alpha1.NodeConfigList) (configs []v1alpha1.NodeConfig) {
	for _, config := range list.Items {
		configs = append(configs, withoutVersion(config))
	}
	return configs
}

// withoutVersion drops the resourceVersion. Replicas may give equal content
// different ones, because each records how far it had read its inputs.
func withoutVersion(config v1alpha1.NodeConfig) v1alpha1.NodeConfig {
	config.ResourceVersion = ""
	return config
}

// watchFrom opens a watch that ends with the test, or after harness.Timeout.
func watchFrom(t *testing.T, s *scene.Scene, replica int, resourceVersion string) watch.Interface {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	t.Cleanup(cancel)
	options := s.Selection()
	options.ResourceVersion = resourceVersion
	w, err := nodeConfigs(s, replica).Watch(ctx, options)
	require.NoError(t, err)
	return w
}

// expect requires the next event to be of this type and about this node.
func expect(t *testing.T, w watch.Interface, eventType watch.EventType, node string) *v1alpha1.NodeConfig {
	t.Helper()
	event, ok := <-w.ResultChan()
	require.True(t, ok, "the watch ended before %s %s", eventType, node)
	require.Equal(t, eventType, event.Type, "%+v", event.Object)
	config := event.Object.(*v1alpha1.NodeConfig)
	require.Equal(t, node, config.Name)
	return config
}
