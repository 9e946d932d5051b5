package maintenance

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
)

// rebootingAgent has two components. The tests may run in a Pod themselves.
const rebootingAgent = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
reboot: {command: [touch, going-down], checkTimeout: 1s, allowInPod: true}
components:
- name: %[1]s
  host: {root: ., allow: {paths: [/etc/**]}}
  checks: [{command: [sh, -c, '! grep -qs bad booted-with'], retries: 0}]
- name: %[1]s-firmware
  disruption: Reboot
  file: {path: firmware.json}
`

// machine is a real agent whose reboots the test carries out.
type machine struct {
	*sandbox.Agent
	node, bootID string
	reboots      int
}

func (s site) startMachines() (machines []*machine) {
	for _, node := range s.Nodes {
		m := &machine{node: node, bootID: filepath.Join(s.t.TempDir(), "boot-id")}
		require.NoError(s.t, os.WriteFile(m.bootID, []byte("boot-0"), 0o600))
		s.patchNode(node, `{"status":{"nodeInfo":{"bootID":"boot-0"}}}`, "status")
		m.Agent = s.RunAgent(node, fmt.Sprintf(rebootingAgent, s.Name), "--boot-id-file="+m.bootID)
		harness.Eventually(s.t, func(t *assert.CollectT) { assert.Len(t, s.Get(node).Status.Components, 2) })
		machines = append(machines, m)
	}
	return machines
}

// rebootNext waits for a machine to ask for a reboot, and takes it down and up again.
func (s site) rebootNext(machines []*machine) (m *machine) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		for _, m = range machines {
			if os.Remove(filepath.Join(m.Dir, "going-down")) == nil {
				return
			}
		}
		assert.Fail(t, "no machine asks for a reboot")
	})
	for _, other := range machines {
		assert.Equal(s.t, other == m, s.node(other.node).Spec.Unschedulable, other.node)
	}
	require.NoError(s.t, m.Stop(s.t.Context()))
	s.patchNode(m.node, `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`, "status")
	m.reboots++
	boot := fmt.Sprint("boot-", m.reboots)
	arguments, _ := os.ReadFile(filepath.Join(m.Dir, "etc", "arguments"))
	require.NoError(s.t, os.WriteFile(filepath.Join(m.Dir, "booted-with"), arguments, 0o600))
	require.NoError(s.t, os.WriteFile(m.bootID, []byte(boot), 0o600))
	require.NoError(s.t, m.Start())
	s.patchNode(m.node, `{"status":{"nodeInfo":{"bootID":"`+boot+`"},"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
	return m
}

func TestRealAgentsShareARebootAndRestoreAfterOne(t *testing.T) {
	t.Parallel()
	s := site{scene.New(t, "machines", 2), t}
	s.setPolicy("paused: true")
	machines := s.startMachines()
	arguments := func(text string) {
		s.Set("a", "config: {files: {/etc/arguments: {content: "+text+", onChange: {disruption: Reboot}}}}, rollout: {canarySeconds: 0}")
	}

	arguments("good")
	s.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: %[1]s-firmware}, spec: {
		component: %[1]s-firmware, nodeSelector: {matchLabels: {test: %[1]s}}, config: {v: 1}, rollout: {canarySeconds: 0}}}`, s.Name))
	s.Await("firmware", "WaitingForPermit")
	s.setPolicy("maxUnavailable: 1")
	for range machines {
		s.rebootNext(machines)
	}
	s.Await("a", "RolledOut")
	s.Await("firmware", "RolledOut")
	for _, m := range machines {
		s.awaitUnmarked(m.node)
		assert.Equal(t, 1, m.reboots)
		assert.FileExists(t, filepath.Join(m.Dir, "firmware.json"))
	}

	arguments("bad")
	canary := s.rebootNext(machines)
	assert.Same(t, canary, s.rebootNext(machines))
	s.Await("a", "RolledBack", func(t *assert.CollectT, config *configv1alpha1.ClusterConfig) {
		require.Len(t, config.Status.Failures, 1)
		assert.Equal(t, canary.node, config.Status.Failures[0].NodeName)
	})
	for _, m := range machines {
		s.awaitUnmarked(m.node)
		booted, err := os.ReadFile(filepath.Join(m.Dir, "booted-with"))
		require.NoError(t, err)
		assert.Equal(t, "good", string(booted))
		assert.NoFileExists(t, filepath.Join(m.Dir, "going-down"))
	}
}
