package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const offlineNodes = `apiVersion: v1
kind: NodeList
items:
- metadata: {name: one, labels: {pool: prod, zone: a}}
- metadata: {name: two, labels: {pool: dev, zone: b}}
`

// manifestOf returns a document whose spec is given in YAML's flow style.
func manifestOf(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: config.nodeconfig.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func configOf(name, spec string) string {
	if !strings.Contains(spec, "config:") {
		spec += ", config: {}"
	}
	return manifestOf("ClusterConfig", name, spec)
}

func tempFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func agentFile(t *testing.T, components string) string {
	return "--agent-config=" + tempFile(t, "agent.yaml", "apiVersion: agent.nodeconfig.dev/v1alpha1\nkind: AgentConfiguration\ncomponents: ["+components+"]")
}

func renderOffline(t *testing.T, configs string, args ...string) (stderr string, status int) {
	_, stderr, status = runMain(t, offlineNodes, append([]string{"render", "--nodes=-", "-f", tempFile(t, "in.yaml", configs)}, args...)...)
	return stderr, status
}

func TestStrictFailsOnWhatReachesNoNodeOrAgent(t *testing.T) {
	agent := agentFile(t, "{name: sysctl, file: {path: a, templateFile: /only/on/nodes}}, {name: network, network: {}}")
	good := configOf("good", "component: sysctl, config: {}")
	for bad, want := range map[string]string{
		configOf("a", "component: sysclt"):                                                                       "a is for the component sysclt, but the agents have only network, sysctl",
		configOf("a", "component: sysctl, nodeSelector: {matchLabels: {pool: prdo}}"):                            "a selects none of the given nodes: none has pool=prdo, only dev, prod",
		configOf("a", "component: sysctl, nodeSelector: {matchLabels: {pol: prod}}"):                             "none has the label pol",
		configOf("a", "component: sysctl, nodeSelector: {matchLabels: {pool: prod, zone: b}}"):                   "on one, for example, it needs zone=b",
		configOf("a", "component: sysctl, nodeSelector: {matchExpressions: [{key: gpu, operator: Exists}]}"):     "it needs the label gpu",
		configOf("a", "component: sysctl, nodeNames: [on3]"):                                                     "none is named on3",
		configOf("a", "component: sysctl, nodeNames: [two], nodeSelector: {matchLabels: {pool: prod}}"):          "on two, for example, it needs pool=prod",
		manifestOf("ComponentPolicy", "sysclt", ""):                                                              "a ComponentPolicy is for the component sysclt",
		manifestOf("ComponentPolicy", "sysctl", "stages: [{name: s, nodeSelector: {matchLabels: {pool: dve}}}]"): "stage s of the ComponentPolicy sysctl selects none",
		manifestOf("MaintenancePolicy", "m", "nodeSelector: , maxUnavailable: 1"):                                "MaintenancePolicy m: spec.nodeSelector has no value",
		manifestOf("MaintenancePolicy", "m", "windows: , maxUnavailable: 1"):                                     "MaintenancePolicy m: spec.windows has no value",
		manifestOf("MaintenancePolicy", "m", "maxUnavailable: 1, maxUnavailable: 5"):                             `duplicate key "spec.maxUnavailable"`,
		manifestOf("MaintenancePolicy", "m", "nodeSelector: {matchLabels: {pool: dve}}"):                         "the MaintenancePolicy m selects none",
	} {
		stderr, status := renderOffline(t, good+bad)
		assert.Zero(t, status, stderr)
		stderr, status = renderOffline(t, good+bad, "--strict", agent)
		assert.Equal(t, 1, status, bad)
		assert.Contains(t, stderr, want)
	}

	stderr, status := renderOffline(t, configOf("a", "component: sysctl, nodeSelector: {matchLabels: {pool: dev}}"), "--strict", agent, "one")
	assert.Zero(t, status, "a node that is not printed still counts")
	assert.Empty(t, stderr)

	stderr, status = renderOffline(t, configOf("a", "component: sysclt, nodeNames: [one, thre]"), "--strict")
	assert.Zero(t, status)
	assert.Contains(t, stderr, "Warning: a has nodeNames that none of the given nodes has: thre")
	assert.Contains(t, stderr, "Warning: components are not checked")
}

func TestStrictFailsOnAResourceOutsideAllow(t *testing.T) {
	agent := agentFile(t, `{name: os, host: {allow: {paths: [/etc/app/**], sysctls: [net.*], modules: [br-netfilter], units: [app.service, nodeconfig-*], programs: [/bin/true]}}}`)
	host := func(config string) string { return configOf("a", "component: os, config: {"+config+"}") }
	stderr, status := renderOffline(t, host(`files: {/etc/app/a: {content: a, validate: [/bin/true, "{file}"], onChange: {restart: [app.service]}}},
  sysctls: {net.ipv4.ip_forward: 1}, modules: {br_netfilter: {}}, units: {app.service: {enabled: true}}`), "--strict", agent)
	assert.Zero(t, status, "generated files need no entry in allow.paths")
	assert.Empty(t, stderr)

	wide := agentFile(t, `{name: os, host: {allow: {paths: [/**]}}}`)
	stderr, status = renderOffline(t, host("files: {/etc/motd: {content: a}}"), "--strict", agent, wide)
	assert.Zero(t, status, stderr)

	for config, want := range map[string]string{
		"files: {/etc/motd: {content: a}}": "os would fail on one, two: /etc/motd is not in allow.paths",
		`files: {$cel: "{'/etc/' + (node.name == 'one' ? 'app' : 'b') + '/c': {'content': 'a'}}"}`: "os would fail on two: /etc/b/c is not in allow.paths",
		"directories: {/opt: {}}":                                            "/opt is not in allow.paths",
		"sysctls: {vm.swappiness: 1}":                                        "vm.swappiness is not in allow.sysctls",
		"modules: {kvm: {}}":                                                 "kvm is not in allow.modules",
		"units: {ssh.service: {running: true}}":                              "ssh.service is not in allow.units",
		"units: {nodeconfig-agent.service: {running: false}}":                "is the agent itself",
		`files: {/etc/app/a: {content: a, validate: [/bin/sh, "{file}"]}}`:   "/bin/sh is not in allow.programs",
		"files: {/etc/app/a: {content: a, onChange: {run: [/bin/sh]}}}":      "/bin/sh is not in allow.programs",
		"files: {/etc/app/a: {content: a, onChange: {reload: [b.service]}}}": "b.service is not in allow.units",
		"checks: {c: {command: [/bin/sh]}}":                                  "/bin/sh is not in allow.programs",
	} {
		stderr, status := renderOffline(t, host(config), "--strict", agent)
		assert.Equal(t, 1, status, config)
		assert.Contains(t, stderr, want)
	}
}

func TestShippedManifestsPassStrictWithoutAWarning(t *testing.T) {
	const dir = "../../artifacts/agent/"
	_, stderr, status := runMain(t, offlineNodes, "render", "--nodes=-", "-k", dir, "--strict", "--agent-config", dir+"agent.yaml")
	assert.Zero(t, status)
	assert.Empty(t, stderr)
}

func TestDiffComparesTwoCommitsWithNoCluster(t *testing.T) {
	base := configOf("base", "component: net, config: {mtu: 1500}")
	prod := configOf("prod", "component: net, nodeSelector: {matchLabels: {pool: prod}}, priority: 1, config: {mtu: 9000}")
	policy := manifestOf("ComponentPolicy", "net", "stages: [{name: dev, nodeSelector: {matchLabels: {pool: dev}}}, {name: rest, approval: true}]")
	secret := configOf("s", "component: net, secrets: {key: {name: a, key: b}}")
	edit := func(text, from, to string) string { return strings.Replace(text, from, to, 1) }
	for name, test := range map[string]struct {
		from, to string
		status   int
		want     string
	}{
		"same":         {base + prod + policy + secret, secret + policy + prod + base, 0, "No node would change.\n"},
		"edited":       {base + prod, edit(base, "1500", "1400") + prod, 1, "clusterconfig/base changed\n\nnet changes on 1 node: two\n- /mtu: 1500\n+ /mtu: 1400\n\n1 node would change.\n"},
		"deleted":      {base + prod, base, 1, "clusterconfig/prod deleted\n\nnet changes on 1 node: one\n- /mtu: 9000\n+ /mtu: 1500\n"},
		"renamed":      {base, edit(base, "base", "all"), 1, "clusterconfig/all created\nclusterconfig/base deleted\n\nNo node would change.\n"},
		"first":        {"", base, 1, "net is added on 2 nodes: one, two"},
		"last":         {base, "", 1, "Nodes that lose a component"},
		"conflict":     {base + prod, base + edit(prod, "priority: 1", "priority: 0"), 2, "base and prod both set /mtu on 1 node: one"},
		"no node":      {prod, edit(prod, "pool: prod", "pool: prdo"), 2, "prod (NoNodesSelected)"},
		"fixed":        {edit(base, "1500", "{$cel: '1 +'}"), base, 1, "net is added on 2 nodes"},
		"stages":       {base + policy, edit(base, "1500", "1400") + policy, 1, "  dev: 1 node\n  rest: 1 node, needs an approval\n"},
		"policy gone":  {base + policy, base, 1, "componentpolicy/net deleted\n"},
		"policy added": {base, base + policy, 1, "componentpolicy/net created\n"},
		"host":         {configOf("h", "component: host, config: {files: {/a: {content: a}}}"), configOf("h", "component: host, config: {files: {/a: {content: b}}}"), 1, "--- a/a\n+++ b/a\n"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := func(content string) string {
				if content == "" {
					return t.TempDir()
				}
				return filepath.Dir(tempFile(t, "in.yaml", content))
			}
			stdout, stderr, status := runMain(t, offlineNodes, "diff", "--from", dir(test.from), "-f", dir(test.to), "--nodes=-")
			assert.Equal(t, test.status, status, stderr)
			assert.Contains(t, stdout, test.want)
			assert.NotContains(t, stderr, "agent")
		})
	}
}

func TestDiffOfCommitsWarnsOnlyOfTheLaterOneAndRefusesWhatApplyWould(t *testing.T) {
	from := tempFile(t, "old.yaml", configOf("a", "component: net, config: {pin: 0123}"))
	diff := func(to string) (string, int) {
		_, stderr, status := runMain(t, offlineNodes, "diff", "--from", from, "-f", tempFile(t, "new.yaml", configOf("a", to)), "--nodes=-")
		return stderr, status
	}
	stderr, _ := diff("component: net, config: {version: 1.10}")
	assert.Contains(t, stderr, "new.yaml:5: ClusterConfig a: spec.config.version: kubectl reads 1.10 as 1.1")
	assert.NotContains(t, stderr, "old.yaml")

	stderr, status := diff("component: other")
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr, "spec.component")
}

func TestDiffOfCommitsBuildsBothWithKustomize(t *testing.T) {
	dir := func(mtu string) string {
		path := tempFile(t, "a.yaml", configOf("a", "component: net, config: {mtu: "+mtu+"}"))
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "kustomization.yaml"), []byte("resources: [a.yaml]"), 0o600))
		return filepath.Dir(path)
	}
	stdout, stderr, status := runMain(t, offlineNodes, "diff", "--from", dir("1500"), "-k", dir("9000"), "--nodes=-")
	assert.Equal(t, 1, status, stderr)
	assert.Contains(t, stdout, "- /mtu: 1500\n+ /mtu: 9000\n")
}

func TestOfflineFlagsThatDoNotFitSayWhy(t *testing.T) {
	for args, want := range map[string]string{
		"diff --from a -f b":                                                "--nodes is missing",
		"diff --nodes n -f b":                                               "--from is missing",
		"diff --from= --nodes n -f b":                                       "--from is missing or empty",
		"diff --from= -f b":                                                 "--from is missing or empty",
		"diff --from a --nodes n --label a b=c":                             "needs the later commit",
		"diff --from a --nodes n -f b --delete c":                           "--delete cannot be used",
		"diff --from a --nodes n -f b --server-side":                        "--server-side cannot be used",
		"diff --from - --nodes - -f b":                                      "can read standard input",
		"diff --from nowhere --nodes - -f testdata/hosts.yaml":              "--from: the path nowhere does not exist",
		"diff --from . --nodes - -f testdata/hosts.yaml":                    "-R also reads its subdirectories",
		"render -f a --nodes n --agent-config b":                            "needs --strict",
		"render -f a --nodes n --strict --agent-config=":                    "--agent-config is empty",
		"render -f a --nodes n --strict --agent-config testdata/hosts.yaml": "--agent-config: testdata/hosts.yaml: line",
	} {
		_, stderr, status := runMain(t, offlineNodes, strings.Fields(args)...)
		assert.NotZero(t, status, args)
		assert.Contains(t, stderr, want, args)
	}
}
