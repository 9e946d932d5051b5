package main

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
	"nodeconfig.dev/nodeconfig/hack/internal/usage"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

var heartbeatNodes = flag.Int("heartbeat-nodes", 5000, "how many agents BenchmarkHeartbeats runs")

// BenchmarkHeartbeats measures an idle fleet on two replicas with the default delay.
// It then stops every agent, and times the first and the last mark.
func BenchmarkHeartbeats(b *testing.B) {
	const idle = 100 * time.Second
	c, ctx := harness.Start(b, sandbox.Options{Replicas: 2}), b.Context()
	fleet := simulated.NewFleet(c.Sandbox, simulated.Options{})
	defer fleet.Stop()
	var nodes []*corev1.Node
	for i := range *heartbeatNodes {
		nodes = append(nodes, simulated.NewNode(i))
	}
	agents, err := fleet.Add(ctx, nodes...)
	require.NoError(b, err)
	for _, agent := range agents {
		agent.Start(ctx, nil)
	}
	_, err = fleet.Await(ctx, "register", simulated.State.Reported)
	require.NoError(b, err)

	cpu := func(processes ...*sandbox.Process) (total float64) {
		for _, process := range processes {
			used, err := usage.OfProcess(process.PID())
			require.NoError(b, err)
			total += used.CPUSeconds
		}
		return total
	}
	writesSince := func(revision int64, key string) (count int) {
		writes, err := c.EtcdWritesSince(ctx, revision)
		require.NoError(b, err)
		for _, write := range writes {
			if strings.Contains(write.Key, key) {
				count++
			}
		}
		return count
	}
	replicas := []*sandbox.Process{c.Replica(0).Process, c.Replica(1).Process}
	revision, ofReplicas, ofCluster := c.EtcdRevision(), cpu(replicas...), cpu(c.Host())
	for b.Loop() {
		simulated.Pause(ctx, idle)
	}
	b.ReportMetric((cpu(replicas...)-ofReplicas)/b.Elapsed().Seconds(), "replicas-cores")
	b.ReportMetric((cpu(c.Host())-ofCluster)/b.Elapsed().Seconds(), "kube-apiserver-cores")
	b.ReportMetric(float64(writesSince(revision, "/nodereports/")+writesSince(revision, "/nodeconfig-roll-call")), "idle-writes")

	fleet.Stop()
	stopped, marked := time.Now(), 0
	for revision = c.EtcdRevision(); marked < len(agents); simulated.Pause(ctx, time.Second) {
		require.Less(b, time.Since(stopped), 10*time.Minute)
		if marked == 0 {
			b.ReportMetric(time.Since(stopped).Seconds(), "s-to-first-mark")
		}
		marked = writesSince(revision, "/nodereports/")
	}
	b.ReportMetric(time.Since(stopped).Seconds(), "s-to-last-mark")
}
