package agent

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// hostAgentFile has so long a refreshInterval that only a watch can find an edit.
const hostAgentFile = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- name: %s
  host: {root: %s, allow: {paths: [/etc/**], sysctls: ["*"], programs: [/bin/sh]}}
  drift: %s
  refreshInterval: 24h
`

// host is a fleet of one node, whose root is a directory.
type host struct {
	*fleet
	node string
}

func newHost(t *testing.T, name string) host {
	f := newFleet(t, name, 1)
	h := host{f, f.nodes[0]}
	require.NoError(t, os.MkdirAll(h.onHost("/etc"), 0o755))
	return h
}

func (h host) onHost(path string) string { return filepath.Join(h.dir, "root", path) }

func (h host) run(drift string, args ...string) {
	h.runAgents(fmt.Sprintf(hostAgentFile, h.name, h.onHost("/"), drift), args...)
}

// rollOut applies these fields of a spec, and waits for the reason.
func (h host) rollOut(spec, reason string) configv1alpha1.ClusterConfigStatus {
	h.t.Helper()
	h.Apply(fmt.Sprintf(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: %[1]s}, spec: {
		component: %[1]s, nodeSelector: {matchLabels: {fleet: %[1]s}}, rollout: {canarySeconds: 0}, %[2]s}}`, h.name, spec))
	return h.awaitReason(reason)
}

func (h host) awaitFile(path, content string) {
	h.t.Helper()
	harness.Eventually(h.t, func(t *assert.CollectT) { assert.Equal(t, content, read(t, h.onHost(path))) })
}

func TestHostConfigRollsOutAndAnEditIsRepaired(t *testing.T) {
	t.Parallel()
	h := newHost(t, "repair")
	write(t, h.onHost("/etc/motd"), "original")
	h.run("Repair")
	schema := read(t, harness.Path(t, "artifacts/agent/host-schema.yaml"))
	h.Apply(strings.NewReplacer("name: host-schema", "name: repair-schema", "component: host\n", "component: repair\n  nodeSelector: {matchLabels: {fleet: repair}}\n").Replace(schema))
	awaitReason(t, h.Cluster, "repair-schema", configv1alpha1.ReasonRolledOut)

	h.rollOut(`config: {files: {/etc/motd: {content: managed}, /etc/app/app.toml: {format: TOML, data: {port: 80}}}}`, configv1alpha1.ReasonRolledOut)
	assert.Equal(t, "port = 80\n", read(t, h.onHost("/etc/app/app.toml")))

	for i, edit := range []func(){
		func() { write(t, h.onHost("/etc/motd"), "edited") },
		func() { require.NoError(t, os.Rename(h.onHost("/etc/app"), filepath.Join(h.dir, "moved"))) },
		func() { require.NoError(t, os.Remove(h.onHost("/etc/app/app.toml"))) },
	} {
		edit()
		h.awaitReport(h.node, func(t *assert.CollectT, report v1alpha1.ComponentStatus) {
			assert.EqualValues(t, i+1, report.Repairs)
			assert.Empty(t, report.Differences())
		})
	}
	h.awaitFile("/etc/motd", "managed")
	h.awaitFile("/etc/app/app.toml", "port = 80\n")

	// A check that a config brings has never passed, and is not excused for that.
	status := h.rollOut(`config: {files: {/etc/motd: {content: bad}}, checks: {new: {command: [/bin/sh, -c, "exit 1"], retries: 0}}}`, configv1alpha1.ReasonRolledBack)
	require.Len(t, status.Failures, 1)
	assert.Contains(t, status.Failures[0].Message, "check checks.new failed")
	assert.Equal(t, "managed", read(t, h.onHost("/etc/motd")))

	h.Kubectl("delete", "clusterconfig", h.name, "repair-schema")
	h.awaitFile("/etc/motd", "original")
	assert.NoDirExists(t, h.onHost("/etc/app"))
}

func TestReportedDriftShowsInThePlugin(t *testing.T) {
	t.Parallel()
	h := newHost(t, "report")
	h.run("Report")
	h.rollOut(`config: {files: {/etc/motd: {content: "managed\n"}}}`, configv1alpha1.ReasonRolledOut)
	h.Kubectl("nodeconfig", "drift", "--component=report")

	write(t, h.onHost("/etc/motd"), "edited\n")
	harness.Eventually(t, func(t *assert.CollectT) {
		result := h.TryKubectl("", "nodeconfig", "drift", "--component=report")
		assert.Equal(t, 1, result.ExitCode)
		assert.Regexp(t, `(?s)file:/etc/motd: content differs\n.* -edited\n +\+managed\n`, result.Stdout)
	})
	h.awaitApplied(h.node)
	assert.Equal(t, "edited\n", read(t, h.onHost("/etc/motd")))
}

func TestAgentWhoseHandlerHasChangedKindRefusesToStart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "kind", 1).start()
	agent := f.agents[f.nodes[0]]
	require.NoError(t, agent.Stop(t.Context()))
	write(t, filepath.Join(agent.Dir, "agent.yaml"), fmt.Sprintf(hostAgentFile, f.name, f.dir, "Repair"))
	require.NoError(t, agent.Start())
	harness.Eventually(t, func(t *assert.CollectT) { assert.False(t, agent.Running()) })
	assert.Contains(t, read(t, agent.LogFile()), "it has a host handler now, but the node still has what its command handler applied")
	assert.Equal(t, "v1", f.value(f.nodes[0]))
}

func TestSecretIsRotatedRolledBackAndRestoredWithNoAPI(t *testing.T) {
	t.Parallel()
	h := newHost(t, "secret")
	link, bootID, revision := h.newLink(h.node), filepath.Join(h.dir, "boot-id"), h.EtcdRevision()
	write(t, bootID, "first")
	h.run("Repair", link.kubeconfig, "--boot-id-file="+bootID)
	values := []string{"first-password", "second-password", "wrong-password"}
	store := func(value string) {
		h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, stringData: {password: %s},
			metadata: {name: agent-login, namespace: %s, labels: {%s: secret}}}`, value, configv1alpha1.SecretsNamespace, configv1alpha1.ComponentLabel))
	}
	store(values[0])
	h.rollOut(`secrets: {login: {name: agent-login, key: password}}, config: {files: {/etc/login: {template: '{{ secret "login" }}'}},
		checks: {login: {retries: 0, command: [/bin/sh, -c, "! grep wrong `+h.onHost("/etc/login")+`"]}}}`, configv1alpha1.ReasonRolledOut)
	assert.Equal(t, values[0], read(t, h.onHost("/etc/login")))
	info, err := os.Stat(h.onHost("/etc/login"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	store(values[1])
	h.awaitFile("/etc/login", values[1])
	h.awaitReason(configv1alpha1.ReasonRolledOut)
	store(values[2])
	failures := h.awaitReason(configv1alpha1.ReasonRolledBack).Failures
	require.Len(t, failures, 1)
	assert.Contains(t, failures[0].Message, "[secret]")
	h.awaitApplied(h.node)
	assert.Equal(t, values[1], read(t, h.onHost("/etc/login")))

	agent := h.agents[h.node]
	agent.Kill()
	link.cut()
	write(t, bootID, "second")
	require.NoError(t, os.Remove(h.onHost("/etc/login")))
	require.NoError(t, agent.Start())
	h.awaitFile("/etc/login", values[1])

	seen := read(t, agent.LogFile()) + h.Kubectl("get", "nodeconfig", h.node, "-o", "yaml")
	for _, replica := range h.Replicas() {
		seen += read(t, replica.LogFile())
	}
	writes, err := h.EtcdWritesSince(t.Context(), revision)
	require.NoError(t, err)
	for _, write := range writes {
		if !strings.Contains(write.Key, "/secrets/") {
			seen += write.Value
		}
	}
	require.Contains(t, seen, "[secret]", "the search covers the failed report")
	for _, value := range values {
		assert.False(t, strings.Contains(seen, value) || strings.Contains(seen, base64.StdEncoding.EncodeToString([]byte(value))), "%s has leaked", value)
	}
}
