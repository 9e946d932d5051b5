package agent

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

var idleFor = flag.Duration("idle-for", 5*time.Minute, "how long BenchmarkIdleAgent watches the agent")

// BenchmarkIdleAgent measures a real agent with its default settings, which has applied
// 200 files of 2 KiB and 50 sysctls. It fails if the agent misses a target.
func BenchmarkIdleAgent(b *testing.B) {
	c, root := harness.Shared(b), b.TempDir()
	node := c.AddNodes("idle", 1, map[string]string{"fleet": "idle"})[0]
	require.NoError(b, os.MkdirAll(filepath.Join(root, "proc/sys/net"), 0o755))
	var files, sysctls strings.Builder
	for i := range 200 {
		fmt.Fprintf(&files, `/etc/app%d/%d.conf: {template: "{{ range 128 }}setting{{ . }} = {{ $.Values.v }}\n{{ end }}", values: {v: %[2]d}},`, i%20, i)
	}
	for i := range 50 {
		require.NoError(b, os.WriteFile(filepath.Join(root, fmt.Sprint("proc/sys/net/p", i)), []byte("0\n"), 0o600))
		fmt.Fprintf(&sysctls, "net.p%d: 1,", i)
	}
	agent := c.RunAgent(node, `{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration,
		components: [{name: idle, host: {root: `+root+`, allow: {paths: [/etc/**], sysctls: ["*"]}}}]}`, "--listen=127.0.0.1:0")
	c.Kubectl("wait", "--for=jsonpath={.status.components[0].name}=idle", "nodeconfig/"+node, "--timeout=2m")
	c.Apply(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: idle}, spec: {component: idle,
		nodeSelector: {matchLabels: {fleet: idle}}, rollout: {canarySeconds: 0}, config: {files: {` + files.String() + `}, sysctls: {` + sysctls.String() + `}}}}`)
	c.Kubectl("wait", "--for=condition=Ready", "clusterconfig/idle", "--timeout=2m")
	require.FileExists(b, filepath.Join(root, "etc/app19/199.conf"))
	// The end of the rollout reaches the agent a moment after the config is Ready.
	time.Sleep(5 * time.Second)

	process, err := procfs.NewProc(agent.PID())
	require.NoError(b, err)
	sample := func() (cpuSeconds float64, written uint64, status procfs.ProcStatus) {
		stat, err := process.Stat()
		require.NoError(b, err)
		io, err := process.IO()
		require.NoError(b, err)
		status, err = process.NewStatus()
		require.NoError(b, err)
		return stat.CPUTime(), io.WriteBytes, status
	}
	for b.Loop() {
		revision, start := c.EtcdRevision(), time.Now()
		cpuBefore, writtenBefore, _ := sample()
		var resident uint64
		for time.Since(start) < *idleFor {
			time.Sleep(time.Second)
			_, _, status := sample()
			resident = max(resident, status.VmRSS)
		}
		cpu, written, status := sample()
		percent := 100 * (cpu - cpuBefore) / time.Since(start).Seconds()
		writes, err := c.EtcdWritesSince(b.Context(), revision)
		require.NoError(b, err)
		stored := 0
		for _, write := range writes {
			if strings.Contains(write.Key, "nodeconfig.dev/") {
				stored += write.Bytes
			}
		}
		for unit, figure := range map[string]float64{
			"RSS-MiB": float64(resident) / (1 << 20), "anonymous-MiB": float64(status.RssAnon) / (1 << 20), "%CPU": percent,
			"disk-B": float64(written - writtenBefore), "etcd-B": float64(stored),
		} {
			b.ReportMetric(figure, unit)
		}
		assert.Less(b, resident, uint64(40<<20))
		assert.Less(b, percent, 0.5)
		assert.Equal(b, writtenBefore, written)
		assert.Zero(b, stored)
	}
}
