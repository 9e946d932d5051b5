package liveness

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// These tests never wait to see that nothing happens. They kill an agent as a witness:
// once that is marked, so is every agent that fell silent before it.

var options = sandbox.Options{
	Replicas: 2, Overlays: []string{"maintenance"},
	ServerArgs: slices.Concat(scene.ServerArgs, []string{"--agent-lost-after=9s"}),
}

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	harness.Main(m, options)
}

// fleet is a scene whose nodes have real agents.
type fleet struct {
	*scene.Scene
	t      *testing.T
	agents map[string]*sandbox.Agent
}

func newFleet(t *testing.T, c *harness.Cluster, name string, nodes int) *fleet {
	return &fleet{scene.In(t, c, name, nodes), t, map[string]*sandbox.Agent{}}
}

func agentFile(component, settings string) string {
	return fmt.Sprintf(`{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration, reboot: {command: [touch, going-down], allowInPod: true},
  components: [{name: %[1]s, file: {path: %[1]s.json}, %[2]s}]}`, component, settings)
}

// on returns the flag that connects an agent straight to one replica.
func (f *fleet) on(replica int) string { return "--kubeconfig=" + f.Replica(replica).Kubeconfig() }

func (f *fleet) start(node string, args ...string) {
	f.t.Helper()
	f.agents[node] = f.RunAgent(node, agentFile(f.Name, ""), args...)
}

// startBeside starts a second process on the node, for another component.
func (f *fleet) startBeside(node, component string) *sandbox.Agent {
	f.t.Helper()
	file := filepath.Join(f.t.TempDir(), "agent.yaml")
	require.NoError(f.t, os.WriteFile(file, []byte(agentFile(component, "")), 0o600))
	agent := f.RunAgent(node, agentFile(f.Name, ""), "--config="+file, "--state-dir="+f.t.TempDir())
	harness.Eventually(f.t, func(t *assert.CollectT) {
		assert.True(t, slices.ContainsFunc(f.Get(node).Status.Components, func(report v1alpha1.ComponentStatus) bool { return report.Name == component }))
	})
	return agent
}

// establish starts the agents that are not running yet, and rolls a config out to all nodes.
func (f *fleet) establish() {
	f.t.Helper()
	for _, node := range f.Nodes {
		if f.agents[node] == nil {
			f.start(node)
		}
	}
	harness.Eventually(f.t, func(t *assert.CollectT) {
		for _, config := range f.List(t) {
			assert.True(t, f.Reported(&config).Heartbeats, config.Name)
		}
	})
	f.Set("a", "config: {v: 1}, rollout: {canaryNodes: 0, maxUnavailable: 100%}")
	f.Await("a", "RolledOut")
}

// awaitLost waits until exactly these nodes have a lost agent, on every running replica.
func (f *fleet) awaitLost(nodes ...string) {
	f.t.Helper()
	for i, replica := range f.Replicas() {
		if !replica.Running() {
			continue
		}
		client := f.ReplicaClient(i).NodeconfigV1alpha1().NodeConfigs()
		harness.Eventually(f.t, func(t *assert.CollectT) {
			list, err := client.List(f.t.Context(), f.Selection())
			require.NoError(t, err)
			var lost []string
			for _, config := range list.Items {
				if ready := config.Status.Conditions[0]; ready.Reason == v1alpha1.ReasonLost && ready.Status == metav1.ConditionFalse {
					lost = append(lost, config.Name)
				}
			}
			assert.ElementsMatch(t, nodes, lost)
		})
	}
}

// reportWrites returns the node of each write to one of the scene's reports after the revision.
// marked has those after which an agent was marked lost.
func (f *fleet) reportWrites(since int64) (all, marked []string) {
	f.t.Helper()
	writes, err := f.EtcdWritesSince(f.t.Context(), since)
	require.NoError(f.t, err)
	for _, write := range writes {
		var report statev1alpha1.NodeReport
		if !strings.Contains(write.Key, "/nodereports/") || json.Unmarshal([]byte(write.Value), &report) != nil || !slices.Contains(f.Nodes, report.Spec.NodeName) {
			continue
		}
		all = append(all, report.Spec.NodeName)
		if strings.Contains(write.Value, `"lostSince"`) {
			marked = append(marked, report.Spec.NodeName)
		}
	}
	return all, marked
}

// rollCallWrites counts the writes to the roll call's Lease after the revision.
func (f *fleet) rollCallWrites(since int64) (count int) {
	f.t.Helper()
	writes, err := f.EtcdWritesSince(f.t.Context(), since)
	require.NoError(f.t, err)
	for _, write := range writes {
		if strings.HasSuffix(write.Key, "/nodeconfig-roll-call") {
			count++
		}
	}
	return count
}
