package realnodes

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// AgentNamespace holds the agent's DaemonSet.
const AgentNamespace = "nodeconfig-agents"

// hostManifests are the files of artifacts/agent that go with a component named host.
var hostManifests = []string{"host-schema.yaml", "host-policy.yaml"}

// RunService runs the agent on every node as the shipped system service, with this
// text as its file. It returns once every component is registered.
func (c *Cluster) RunService(agentFile string) {
	c.t.Helper()
	c.t.Cleanup(func() {
		c.describeIfFailed()
		c.RunEverywhere("systemctl disable --now nodeconfig-agent; rm /etc/systemd/system/nodeconfig-agent.service")
	})
	for _, n := range c.Nodes {
		n.Install("./cmd/nodeconfig-agent", "/usr/local/bin/nodeconfig-agent")
		n.Copy(harness.Path(c.t, "artifacts", "systemd", "nodeconfig-agent.service"), "/etc/systemd/system/nodeconfig-agent.service")
		n.WriteFile("/etc/nodeconfig/agent.yaml", agentFile)
	}
	if slices.Contains(c.componentsOf(agentFile), "host") {
		for _, name := range hostManifests {
			c.Kubectl("apply", "--server-side", "--filename=artifacts/agent/"+name)
		}
	}
	c.RunEverywhere("systemctl enable --now nodeconfig-agent; sync")
	c.AwaitRegistered(agentFile)
}

// RunDaemonSet is like RunService, for the shipped DaemonSet.
func (c *Cluster) RunDaemonSet(agentFile string) {
	c.t.Helper()
	if *reuse != "" {
		c.importImage(c.buildCurrentImage())
	}
	dir := c.t.TempDir()
	require.NoError(c.t, os.CopyFS(dir, os.DirFS(harness.Path(c.t, "artifacts", "agent"))))
	require.NoError(c.t, os.WriteFile(filepath.Join(dir, "agent.yaml"), []byte(agentFile), 0o600))
	if !slices.Contains(c.componentsOf(agentFile), "host") {
		for _, name := range hostManifests {
			require.NoError(c.t, os.Truncate(filepath.Join(dir, name), 0))
		}
	}
	c.ApplyDaemonSet(dir)
	c.AwaitRegistered(agentFile)
}

// ApplyDaemonSet applies a kustomization of the agent, and waits for its Pods. They
// are deleted when the test ends.
func (c *Cluster) ApplyDaemonSet(dir string) {
	c.t.Helper()
	c.t.Cleanup(func() {
		c.describeIfFailed()
		c.Kubectl("delete", "daemonsets,pods", "--all", "--namespace="+AgentNamespace)
	})
	c.Kubectl("apply", "--server-side", "--kustomize="+dir)
	c.Kubectl("rollout", "status", "daemonset/nodeconfig-agent", "--namespace="+AgentNamespace)
}

// AwaitRegistered waits until every node has a report for each component in the agent's file.
func (c *Cluster) AwaitRegistered(agentFile string) {
	c.t.Helper()
	for _, n := range c.Nodes {
		for _, component := range c.componentsOf(agentFile) {
			Eventually(c.t, func(t *assert.CollectT) {
				_, report := c.TryComponent(t, n.Name, component)
				assert.NotEmpty(t, report.Name, "%s has no agent for %s", n.Name, component)
			})
		}
	}
}

func (c *Cluster) componentsOf(agentFile string) (names []string) {
	c.t.Helper()
	var file struct {
		Components []struct {
			Name string `json:"name"`
		} `json:"components"`
	}
	require.NoError(c.t, yaml.Unmarshal([]byte(agentFile), &file))
	for _, component := range file.Components {
		names = append(names, component.Name)
	}
	return names
}

// SetSecret creates or changes a Secret that a component's configs may name. The data is
// the inside of a YAML flow mapping.
func (c *Cluster) SetSecret(component, name, data string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {namespace: nodeconfig-secrets, name: %s, labels: {nodeconfig.dev/component: %s}}
stringData: {%s}`, name, component, data))
}

// Example returns the text of a file in artifacts/examples, such as "daemon/agent.yaml".
func (c *Cluster) Example(name string) string {
	c.t.Helper()
	text, err := os.ReadFile(harness.Path(c.t, "artifacts", "examples", name))
	require.NoError(c.t, err)
	return string(text)
}
