//go:build nodes

package nodes

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

const daemonSetAgent = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- name: example
  file: {path: /etc/nodeconfig/example.json, reload: [systemctl, try-reload-or-restart, agent-test-daemon]}
`

func TestDaemonSetTakesOverFromTheReleasedOneKeepsOwnersAndRunsSystemctl(t *testing.T) {
	const path = "/etc/nodeconfig/example.json"
	c := realnodes.Use(t)
	n := c.Nodes[0]
	installAgentTestDaemon(n)
	n.WriteFile(path, "original")

	t.Log("the released manifest cannot keep an owner, and says so")
	c.ApplyDaemonSet(filepath.Join(released.Source(t), "artifacts", "agent"))
	c.AwaitRegistered(daemonSetAgent)
	c.Apply(valueConfig("example", n.Name, "first"))
	c.Await("example", "RolledOut")
	n.Run("chown 1000:1000 " + path)
	c.Apply(valueConfig("example", n.Name, "second"))
	assert.Contains(t, c.Await("example", "Halted").Status.Failures[0].Message, "cannot keep the owner 1000:1000")
	assert.JSONEq(t, `{"value":"first"}`, n.Run("cat "+path))

	t.Log("this manifest can")
	c.RunDaemonSet(daemonSetAgent)
	c.Apply(valueConfig("example", n.Name, "third"))
	c.Await("example", "RolledOut")
	assert.JSONEq(t, `{"value":"third"}`, n.Run("cat "+path))
	assert.Equal(t, "1000:1000", n.Run("stat --format=%u:%g "+path))
	n.Run("test -e /run/agent-test/reloaded")

	c.Kubectl("delete", "clusterconfig", "example")
	assert.Equal(t, "original 0:0", n.Run("cat "+path+"; stat --format=' %u:%g' "+path), "the original comes back with the owner that it had")
}

// firewallComponent silently drops all traffic to kube-apiserver if its value is "drop".
const firewallComponent = `
- name: firewall
  command:
    apply: [sh, -c, 'if grep -q drop; then iptables -w -I OUTPUT -d 192.0.2.1 -j DROP; else iptables -w -D OUTPUT -d 192.0.2.1 -j DROP || true; fi']
`

func TestCanaryThatCutsItselfOffIsBackBeforeItIsNotReady(t *testing.T) {
	c := realnodes.Use(t)
	for _, n := range c.Nodes {
		n.Undo("while iptables -w -D OUTPUT -d 192.0.2.1 -j DROP; do :; done")
	}
	c.RunDaemonSet(c.Example("network/agent.yaml") + firewallComponent)
	firewall := func(value string) string {
		return `{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: firewall},
			spec: {component: firewall, config: {value: ` + value + `}, rollout: {canarySeconds: 1}}}`
	}
	c.Apply(c.Example("network/schema.yaml"), c.Example("network/configs.yaml"), firewall("accept"))
	for _, name := range []string{"network-underlay", "network-tenant-a", "firewall"} {
		c.Await(name, "RolledOut")
	}

	for _, change := range []struct{ name, component, manifest string }{
		{"network-tenant-b", "network", c.Example("network/bad-route.yaml")},
		{"firewall", "firewall", firewall("drop")},
	} {
		// The logs of deleted Pods stay for a while.
		const agentLog = " $(ls -t /var/log/pods/" + realnodes.AgentNamespace + "_*/agent/*.log | head -n 1)"
		applies := func(n *realnodes.Node) string { return n.Run("grep -c msg=Applying" + agentLog) }
		appliesBefore, readySince := map[string]string{}, map[string]metav1.Time{}
		for _, n := range c.Nodes {
			appliesBefore[n.Name], readySince[n.Name] = applies(n), n.Ready(t).LastTransitionTime
		}

		c.Apply(change.manifest)
		failures := c.Await(change.name, "RolledBack").Status.Failures
		require.Len(t, failures, 1)
		assert.Equal(t, "HealthCheckFailed", failures[0].Reason, failures[0].Message)
		assert.Contains(t, failures[0].Message, "check apiServer failed")

		// After a new heartbeat, the change can no longer turn a node NotReady.
		rolledBack := time.Now()
		for _, n := range c.Nodes {
			awaitHeartbeat(t, c, n, rolledBack)
			ready := n.Ready(t)
			assert.Equal(t, corev1.ConditionTrue, ready.Status, n.Name)
			assert.Equal(t, readySince[n.Name], ready.LastTransitionTime, "%s stayed Ready", n.Name)
			if n.Name == failures[0].NodeName {
				t.Log(n.Run("tail -n 8" + agentLog))
			} else {
				assert.Equal(t, appliesBefore[n.Name], applies(n), "%s never saw the change", n.Name)
			}
		}
		c.AwaitApplied(change.component)
	}
}

func awaitHeartbeat(test *testing.T, c *realnodes.Cluster, n *realnodes.Node, after time.Time) {
	realnodes.Eventually(test, func(t *assert.CollectT) {
		lease, err := c.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(test.Context(), n.Name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.True(t, lease.Spec.RenewTime.After(after), n.Name)
	})
}
