package install

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestShutdownTurnsUnreadyKeepsServingThenDrainsWatchesAndHandsOver(t *testing.T) {
	// The lease lasts longer than the test, so it changes hands only if the leader releases it.
	c := harness.Start(t, sandbox.Options{Nodes: 1, Replicas: 2, ServerArgs: []string{"--shutdown-delay-duration=5s", "--leader-elect-lease-duration=100s"}})
	ctx := t.Context()
	leader, err := c.Leader(ctx)
	require.NoError(t, err)
	client := c.ReplicaClient(leader.Index).NodeconfigV1alpha1()

	var ending errgroup.Group
	streams := make([][]byte, 150) // more than HTTP/2's default for one connection
	for i := range streams {
		stream, err := client.RESTClient().Get().Resource("nodeconfigs").Param("watch", "true").Stream(ctx)
		require.NoError(t, err)
		ending.Go(func() (err error) {
			streams[i], err = io.ReadAll(stream) // A stream that is cut, not closed, is an error.
			return err
		})
	}
	ending.Go(func() error { return leader.Stop(ctx) })

	harness.Eventually(t, func(t *assert.CollectT) { assert.ErrorContains(t, leader.Readyz(ctx), "[-]shutdown") })
	addNodes(c, "late", 1)
	_, err = client.NodeConfigs().Get(ctx, "late-0", metav1.GetOptions{})
	require.NoError(t, err, "an unready replica still answers")

	require.NoError(t, ending.Wait())
	for _, stream := range streams {
		require.Contains(t, string(stream), "late-0", "watches stay current until they end")
	}
	harness.Eventually(t, func(t *assert.CollectT) {
		lease, err := c.Kube.CoordinationV1().Leases(sandbox.Namespace).Get(ctx, "nodeconfig-reconciler", metav1.GetOptions{})
		require.NoError(t, err)
		assert.Contains(t, *lease.Spec.HolderIdentity, fmt.Sprint("replica-", 1-leader.Index))
	})
	assert.NoError(t, c.AwaitAPI(ctx))
}

func TestShutdownSpreadsTheEndsOfAgentsWatches(t *testing.T) {
	const watches, endsPerSecond = 400, 200 // The rate is that of k8s.io/apiserver for so few.
	c := harness.Start(t, sandbox.Options{ServerArgs: []string{"--shutdown-delay-duration=0s"}})
	node := addNodes(c, "spread", 1)[0]
	client := c.ReplicaClient(0).NodeconfigV1alpha1().RESTClient()

	var ending errgroup.Group
	for range watches {
		stream, err := client.Get().Resource("nodeconfigs").Param("watch", "true").Param("fieldSelector", byName(node).FieldSelector).Stream(t.Context())
		require.NoError(t, err)
		ending.Go(func() error {
			_, err := io.ReadAll(stream)
			return err
		})
	}
	began, stopped := time.Now(), make(chan error, 1)
	go func() { stopped <- c.Replica(0).Stop(t.Context()) }()
	require.NoError(t, ending.Wait())
	// A slow machine can only add to this.
	assert.GreaterOrEqual(t, time.Since(began), watches/2*time.Second/endsPerSecond)
	assert.NoError(t, <-stopped)
}

func TestReplicaIsUnreadyWhileKubeAPIServerIsGoneAndRecoversByItself(t *testing.T) {
	c := harness.Start(t, sandbox.Options{})
	ctx, replica := t.Context(), c.Replica(0)
	node := addNodes(c, "outage", 1)[0]

	c.Host().Kill()
	harness.Eventually(t, func(t *assert.CollectT) { assert.ErrorContains(t, replica.Readyz(ctx), "[-]host-reachable") })
	require.NoError(t, c.StartHost(ctx))
	require.NoError(t, c.RestartEtcd(ctx))

	c.Apply(clusterConfig("outage", "outage", "{mtu: 9000}"))
	awaitPresent(t, c, node, "outage")
}

func TestClusterConfigsStayEditableWhileTheAggregatedAPIIsAway(t *testing.T) {
	c := harness.Start(t, sandbox.Options{})
	node := addNodes(c, "away", 1)[0]

	c.BlockAPI()
	_, err := c.Client.NodeconfigV1alpha1().NodeConfigs().Get(t.Context(), node, metav1.GetOptions{})
	assert.True(t, apierrors.IsServiceUnavailable(err), "want 503, got %v", err)
	c.Replica(0).Kill()
	c.Apply(clusterConfig("away", "away", "{mtu: 9000}"))

	require.NoError(t, c.UnblockAPI(t.Context()))
	require.NoError(t, c.Replica(0).Start(t.Context()))
	awaitPresent(t, c, node, "away")
}

func TestBesideTheControllerManager(t *testing.T) {
	c := harness.Start(t, sandbox.Options{Nodes: 2, Replicas: 2, Controllers: true})
	ctx := t.Context()

	t.Run("a deleted Node's report goes", func(t *testing.T) {
		for _, node := range []string{"node-0", "node-1"} {
			_, err := report(ctx, c.For(t).AgentClient(node), node, "{name: network}")
			require.NoError(t, err)
		}
		require.NoError(t, c.DeleteNodes(ctx, "node-0"))
		harness.Eventually(t, func(t *assert.CollectT) {
			reports, err := c.Client.StateV1alpha1().NodeReports().List(ctx, metav1.ListOptions{})
			require.NoError(t, err)
			require.Len(t, reports.Items, 1)
			assert.Equal(t, "node-1", reports.Items[0].OwnerReferences[0].Name)
		})
	})

	t.Run("a config is withdrawn under every propagation policy", func(t *testing.T) {
		c := c.For(t)
		for _, policy := range []string{"background", "foreground", "orphan"} {
			node := addNodes(c, policy, 1)[0]
			c.Apply(clusterConfig(policy, policy, "{mtu: 9000}"))
			awaitPresent(t, c, node, policy)
			c.Kubectl("delete", "clusterconfig", policy, "--cascade="+policy, "--timeout=90s")
			assert.Equal(t, "Absent", c.Kubectl("get", "nodeconfig", node, "-o", `jsonpath={.spec.components[?(@.name=="`+policy+`")].state}`))
		}
	})

	t.Run("quotas work and a namespace deletes with one replica down", func(t *testing.T) {
		c := c.For(t)
		c.Replica(0).Kill()
		c.Kubectl("create", "namespace", "doomed")
		c.Kubectl("-n", "doomed", "create", "configmap", "content")
		c.Kubectl("-n", "doomed", "create", "quota", "limit", "--hard=count/configmaps=5")
		c.Kubectl("-n", "doomed", "wait", "quota/limit", "--for=jsonpath={.status.used.count/configmaps}=1", "--timeout=90s")
		c.Kubectl("delete", "namespace", "doomed", "--timeout=90s")
	})
}
