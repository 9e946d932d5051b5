package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/operatorcrds"
)

const agentFile = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- {name: web, file: {path: web.json}}
`

const webConfig = `
apiVersion: v1
kind: Secret
metadata: {namespace: nodeconfig-secrets, name: login, labels: {nodeconfig.dev/component: web}}
stringData: {password: opensesame}
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ComponentPolicy
metadata: {name: web}
spec: {nodeChanges: Gradual}
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: web}
spec:
  component: web
  secrets: {login: {name: login, key: password}}
  config: {password: {$secret: login}}
  rollout: {canarySeconds: 0}
`

// sandboxChart copies the chart with the sandbox's one change: the Service leads to a
// port of this machine. The CRD of ClusterConfigs gets a short name that tells copies apart.
func sandboxChart(t *testing.T, port, shortName string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(harness.Path(t, "artifacts", "chart"))))
	path := filepath.Join(dir, "files", "install.yaml")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	text := string(content)
	for old, replacement := range map[string]string{
		"      namespace: nodeconfig-system\n      port: 443\n": "      namespace: nodeconfig-system\n      port: " + port + "\n",
		"      targetPort: https\n":                             "      targetPort: https\n    type: ExternalName\n    externalName: localhost\n",
		"      - ccfg\n":                                        "      - ccfg\n      - " + shortName + "\n",
	} {
		require.Equal(t, 1, strings.Count(text, old), old)
		text = strings.Replace(text, old, replacement, 1)
	}
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return dir
}

// startServer does the kubelet's part: it runs the server as the ServiceAccount that exists now.
func startServer(t *testing.T, c *harness.Cluster) {
	identity, err := c.ServiceAccountConfig(t.Context(), sandbox.Namespace, "nodeconfig-apiserver", "")
	require.NoError(t, err)
	require.NoError(t, sandbox.WriteKubeconfig(c.Path("state", "server.kubeconfig"), identity))
	require.NoError(t, c.Replica(0).Start(t.Context()))
}

// The steps build on each other.
func TestReleaseInstallsUpgradesAndUninstallsWithoutChangingANode(t *testing.T) {
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		t.Parallel() // Most of the time is spent waiting for the namespace controller.
		c := harness.Start(t, sandbox.Options{Nodes: 1, Controllers: true, ServerArgs: []string{"--settle=100ms"}})
		h.kubeconfig = c.Kubeconfig()
		port := c.Kubectl("get", "apiservice", sandbox.APIServiceName, "--output=jsonpath={.spec.service.port}")
		assertCRDIs := func(shortName string) {
			t.Helper()
			assert.Equal(t, "ccfg "+shortName, c.Kubectl("get", "crd", "clusterconfigs.config.nodeconfig.dev", "--output=jsonpath={.spec.names.shortNames[*]}"))
		}
		c.Replica(0).Kill()
		c.Kubectl("delete", "apiservice", sandbox.APIServiceName)
		c.Kubectl("delete", "--kustomize="+harness.Path(t, "artifacts", "install"), "--ignore-not-found")

		t.Log("install")
		h.run("install", "nodeconfig", sandboxChart(t, port, "first"), "--set=agent.enabled=true,overlays.teams=true")
		startServer(t, c)
		agent := c.RunAgent("node-0", agentFile)
		c.Apply(webConfig)
		file := c.Path("nodes", "node-0", "web.json")
		harness.Eventually(t, func(t *assert.CollectT) {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.JSONEq(t, `{"password":"opensesame"}`, string(content))
		})
		c.Kubectl("wait", "--for=condition=Ready", "clusterconfig/web", "--timeout=90s")
		written, err := os.Stat(file)
		require.NoError(t, err)
		stored := func() string {
			const versions = `--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} {.metadata.generation} {.metadata.deletionTimestamp} {.spec}{"\n"}{end}`
			return c.Kubectl("get", "nodes,clusterconfigs,componentpolicies,componentreleases,secrets", "--namespace=nodeconfig-secrets", versions)
		}
		served := func() string { return c.Kubectl("get", "nodeconfig", "node-0", "--output=jsonpath={.spec}") }
		storedBefore, servedBefore := stored(), served()
		bundle, err := c.CABundle(t.Context())
		require.NoError(t, err)

		t.Log("an upgrade updates the CRDs and the overlays, and keeps the server's CA")
		operatorcrds.Install(t, c)
		h.run("upgrade", "nodeconfig", sandboxChart(t, port, "second"), "--set=agent.enabled=true,overlays.monitoring=true")
		assertCRDIs("second")
		c.Kubectl("get", "servicemonitor", "nodeconfig", "--namespace="+sandbox.Namespace)
		assert.Empty(t, c.Kubectl("get", "validatingadmissionpolicies", "--output=name"))
		bundleAfter, err := c.CABundle(t.Context())
		require.NoError(t, err)
		assert.Equal(t, bundle, bundleAfter)
		assert.Equal(t, servedBefore, served())

		t.Log("uninstall, while the server and the agent still run")
		h.run("uninstall", "nodeconfig", "--wait", "--timeout=90s")
		assert.Equal(t, storedBefore, stored())
		assert.Equal(t, "nodeconfig-agents Active nodeconfig-secrets Active ", c.Kubectl("get", "namespaces",
			"--selector=app.kubernetes.io/part-of=nodeconfig", "--output=jsonpath={range .items[*]}{.metadata.name} {.status.phase} {end}"))
		assert.Empty(t, c.Kubectl("get", "apiservices,clusterroles,clusterrolebindings,roles,rolebindings,flowschemas,daemonsets,configmaps",
			"--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm", "--output=name"))
		c.Replica(0).Kill()
		agent.Kill()

		t.Log("a new release carries on, with its own CRDs")
		h.run("install", "nodeconfig", sandboxChart(t, port, "third"), "--take-ownership")
		assertCRDIs("third")
		startServer(t, c)
		c.RunAgent("node-0", agentFile)
		// Only a reconciler that has read everything again gives a new config its status.
		c.Apply("{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: probe}, spec: {component: web, nodeNames: [none], config: {a: 1}}}")
		c.Kubectl("wait", "--for=condition=Ready", "clusterconfig/probe", "nodeconfig/node-0", "--timeout=90s")
		assert.Equal(t, servedBefore, served())
		now, err := os.Stat(file)
		require.NoError(t, err)
		assert.True(t, os.SameFile(written, now) && written.ModTime().Equal(now.ModTime()), "the file was written once")
	})
}

func TestReleaseTakesOverAKustomizeInstallAndMayLiveInTheServersNamespace(t *testing.T) {
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		t.Parallel()
		c := harness.Start(t, sandbox.Options{NoServer: true})
		h.kubeconfig = c.Kubeconfig()
		c.Kubectl("delete", "service", "nodeconfig", "--namespace="+sandbox.Namespace) // It is the sandbox's own.
		c.Kubectl("apply", "--server-side", "--kustomize="+harness.Path(t, "artifacts", "install"))

		args := []string{"install", "nodeconfig", harness.Path(t, "artifacts", "chart"), "--namespace=" + sandbox.Namespace, "--take-ownership", "--set=image.tag=v2"}
		if strings.HasPrefix(h.run("version", "--short"), "v4") {
			args = append(args, "--force-conflicts")
		}
		assert.Contains(t, h.run(args...), "kubectl label --overwrite namespace nodeconfig-system pod-security.kubernetes.io/enforce=restricted")
		assert.Equal(t, "nodeconfig:v2", c.Kubectl("get", "deployment", "nodeconfig-apiserver", "--namespace="+sandbox.Namespace, "--output=jsonpath={..image}"))

		h.run("uninstall", "nodeconfig", "--namespace="+sandbox.Namespace)
		assert.Equal(t, "Active", c.Kubectl("get", "namespace", sandbox.Namespace, "--output=jsonpath={.status.phase}"), "it holds Helm's own records")
	})
}
