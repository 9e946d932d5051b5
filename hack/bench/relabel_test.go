package main

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

var relabelNodes = flag.Int("relabel-nodes", 5000, "how many nodes BenchmarkRelabel relabels")

// BenchmarkRelabel moves every node to another pool under a Gradual policy, one request
// at a time as kubectl label does, and counts what nodeconfig writes to etcd.
func BenchmarkRelabel(b *testing.B) {
	c, ctx := harness.Start(b, sandbox.Options{}), b.Context()
	fleet := simulated.NewFleet(c.Sandbox, simulated.Options{})
	defer fleet.Stop()
	var nodes []*corev1.Node
	for i := range *relabelNodes {
		nodes = append(nodes, simulated.NewNode(i))
		nodes[i].Labels["pool"] = "p0"
	}
	agents, err := fleet.Add(ctx, nodes...)
	require.NoError(b, err)
	addPool := func(pool int) {
		c.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: p%d}, spec: {component: %s,
			nodeSelector: {matchLabels: {pool: p%[1]d}}, config: {pool: %[1]d}, rollout: {canarySeconds: 0}}}`, pool, simulated.Component))
		c.Kubectl("wait", "--for=condition=Ready", fmt.Sprint("clusterconfig/p", pool), "--timeout=5m")
	}
	awaitOtherHash := func(old string) string {
		states, err := fleet.Await(ctx, "apply its pool's config", func(s simulated.State) bool { return s.Hash != "" && s.Hash != old && s.Reported() })
		require.NoError(b, err)
		return states[0].Hash
	}
	addPool(0)
	for _, agent := range agents {
		agent.Start(ctx, nil)
	}
	hash := awaitOtherHash("")
	c.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ComponentPolicy, metadata: {name: %s}}`, simulated.Component))
	c.Kubectl("wait", "--for=condition=Ready", "componentpolicy/"+simulated.Component, "--timeout=5m")

	for pool := 1; b.Loop(); pool++ {
		addPool(pool)
		revision, start := c.EtcdRevision(), time.Now()
		for _, node := range nodes {
			_, err := c.Kube.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{"pool":"p%d"}}}`, pool), metav1.PatchOptions{})
			require.NoError(b, err)
		}
		b.ReportMetric(time.Since(start).Seconds(), "labelling-s")
		hash = awaitOtherHash(hash)
		c.Kubectl("wait", "--for=condition=Ready", "clusterconfigs", "--all", "--timeout=5m")

		writes, err := c.EtcdWritesSince(ctx, revision)
		require.NoError(b, err)
		counts, largest := map[string]int{}, 0
		for _, write := range writes {
			if resource := strings.Split(write.Key, "/"); len(resource) > 3 && strings.HasSuffix(resource[2], "nodeconfig.dev") {
				counts[resource[3]]++
			}
			if strings.Contains(write.Key, "/componentreleases/") {
				largest = max(largest, write.Bytes)
			}
		}
		assert.Equal(b, len(nodes), counts["nodereports"])
		// The old and the new pool's config each write their status with a wave, and a few times besides.
		assert.LessOrEqual(b, counts["clusterconfigs"], 2*(counts["componentreleases"]+10))
		for resource, count := range counts {
			b.ReportMetric(float64(count), resource+"-writes")
		}
		b.ReportMetric(float64(largest), "largest-release-bytes")
	}
}
