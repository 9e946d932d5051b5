package install

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// serverOutput returns what the replicas have printed: their logs and their audit logs.
func serverOutput(t require.TestingT, c *harness.Cluster) string {
	var all strings.Builder
	for _, replica := range c.Replicas() {
		content, err := os.ReadFile(replica.LogFile())
		require.NoError(t, err)
		all.Write(content)
	}
	return all.String()
}

func TestAuditLogShowsWhoReportedWhichResultForWhichHash(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "audited", 1)[0]
	c.Apply(clusterConfig("audited", "audited", "{mtu: 9000}"))
	hash := awaitPresent(t, c, node, "audited").Hash
	_, err := report(t.Context(), c.AgentClient(node), node, fmt.Sprintf("{name: audited, result: Applied, observedHash: %q, appliedHash: %[1]q}", hash))
	require.NoError(t, err)

	const annotation = "nodeconfig.dev/report.audited"
	var event auditv1.Event
	harness.Eventually(t, func(t *assert.CollectT) {
		for line := range strings.Lines(serverOutput(t, c)) {
			if strings.Contains(line, annotation) {
				require.NoError(t, json.Unmarshal([]byte(line), &event))
				return
			}
		}
		t.Errorf("no audit event has the annotation")
	})
	assert.Contains(t, event.Annotations[annotation], "result=Applied hash="+hash)
	assert.Equal(t, "system:serviceaccount:nodeconfig-agents:nodeconfig-agent", event.User.Username)
	assert.EqualValues(t, []string{node}, event.User.Extra["authentication.kubernetes.io/node-name"])
	assert.Equal(t, node, event.ObjectRef.Name)
}

func TestAuditLogShowsAWatchAsCompleteOnlyWhenItEnds(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "watched", 1)[0]
	watcher, err := c.Client.NodeconfigV1alpha1().NodeConfigs().Watch(t.Context(), byName(node))
	require.NoError(t, err)
	require.Equal(t, watch.Added, (<-watcher.ResultChan()).Type)
	stopped := time.Now().Truncate(time.Microsecond)
	watcher.Stop()

	harness.Eventually(t, func(t *assert.CollectT) {
		stages := map[auditv1.Stage]time.Time{}
		for line := range strings.Lines(serverOutput(t, c)) {
			var event auditv1.Event
			if json.Unmarshal([]byte(line), &event) == nil && event.Verb == "watch" && event.ObjectRef.Name == node {
				stages[event.Stage] = event.StageTimestamp.Time
				assert.Empty(t, event.ResponseStatus.Message)
			}
		}
		assert.Contains(t, stages, auditv1.StageResponseStarted)
		assert.False(t, stages[auditv1.StageResponseComplete].Before(stopped), "%v, but it ended at %v", stages, stopped)
	})
}

func TestConfigValuesStayOutOfLogsAndEvents(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "private", 1)[0]
	c.Apply(clusterConfig("private-a", "private", "{peer: hush-1}"))
	awaitPresent(t, c, node, "private")
	c.Apply(clusterConfig("private-b", "private", "{peer: hush-2}"),
		clusterConfig("private-c", "private", "{mode: hush-3}")+"  schema: {type: object, properties: {peer: {type: string}, mode: {type: string, enum: [fast]}}}",
		clusterConfig("private-d", "private", `{id: {$cel: "'hush-4' +"}}`))
	c.Kubectl("wait", "--for=condition=Stalled", "--timeout=90s", "ccfg/private-b", "ccfg/private-c", "ccfg/private-d")

	var events string
	harness.Eventually(t, func(t *assert.CollectT) {
		events = c.Kubectl("get", "events", "-o", "yaml")
		for _, want := range []string{"/peer", "name: private-c", "name: private-d"} {
			assert.Contains(t, events, want)
		}
	})
	for line := range strings.Lines(events + serverOutput(t, c)) {
		assert.NotContains(t, line, "hush")
	}
}

func TestMetricsNeedPermissionAndNameNoNode(t *testing.T) {
	c := harness.Shared(t)
	node := addNodes(c, "measured", 1)[0]
	c.Apply(clusterConfig("measured", "measured", "{mtu: 9000}"))
	c.Kubectl("wait", "--for=condition=Ready", "--timeout=90s", "clusterconfig/measured")
	leader, err := c.Leader(t.Context())
	require.NoError(t, err)

	scrape := []string{"--kubeconfig", leader.Kubeconfig(), "get", "--raw", "/metrics"}
	assert.Contains(t, c.TryKubectl("", append(scrape, "--as=stranger")...).Stderr, "Forbidden")
	metrics := c.Kubectl(append(scrape, "--as=prometheus", "--as-group=system:monitoring")...)
	for _, name := range []string{"nodes{state=", "conflicts{component=", "held_configs{component=", "open_watches", "render_duration_seconds_count"} {
		assert.True(t, strings.Contains(metrics, "\nnodeconfig_"+name), "nodeconfig_%s is missing", name)
	}
	assert.True(t, strings.Contains(metrics, `workqueue_adds_total{name="reconciler"}`), "the reconciler's queue is missing")
	assert.False(t, strings.Contains(metrics, node), "a metric names a node")
}
