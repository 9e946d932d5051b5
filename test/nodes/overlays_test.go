//go:build nodes

package nodes

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

// Each change of overlays replaces both replicas, so they are tested together.
// The tests of reboots cover maintenance.
func TestOverlays(t *testing.T) {
	c := realnodes.Use(t)
	t.Cleanup(func() { c.Install() })
	inSubtest := func(name string, test func(*testing.T, *realnodes.Cluster)) {
		t.Run(name, func(t *testing.T) { test(t, c.For(t)) })
	}

	authority, err := sandbox.NewAuthority("own")
	require.NoError(t, err)
	pair, err := authority.ServerCert(sandbox.ServiceHost)
	require.NoError(t, err)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "nodeconfig-tls"}, Type: corev1.SecretTypeTLS,
		Data: map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key, "ca.crt": authority.PEM},
	}
	_, err = c.Kube.CoreV1().Secrets(sandbox.Namespace).Create(t.Context(), secret, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { c.Kubectl("delete", "secret", secret.Name, "--namespace="+sandbox.Namespace) })
	const operatorCRDs = "--filename=test/internal/operatorcrds"
	c.Kubectl("apply", "--server-side", operatorCRDs)
	t.Cleanup(func() {
		c.Kubectl("delete", "--ignore-not-found", "--kustomize=artifacts/components/monitoring")
		c.Kubectl("delete", operatorCRDs)
	})
	realnodes.Eventually(t, func(t *assert.CollectT) {
		_, err := c.TryKubectl("", "get", "servicemonitors,prometheusrules")
		assert.NoError(t, err)
	})
	c.Kubectl("apply", "--server-side", "--kustomize="+c.Kustomization("monitoring", "own-certificate", "audit", "startup-taint", "cluster-autoscaler", "teams"))
	c.AwaitReplicas()
	bundle := base64.StdEncoding.EncodeToString(authority.PEM)
	c.Kubectl("patch", "apiservice", sandbox.APIServiceName, "--type=merge", fmt.Sprintf(`--patch={"spec":{"caBundle":%q}}`, bundle))
	c.AwaitServer()

	inSubtest("audit", testAudit)
	inSubtest("teams", testTeams)
	inSubtest("monitoring", testMonitoring)
	inSubtest("startup-taint, cluster-autoscaler, pods and kubelet-credentials", testStartupTaint)
	assert.Equal(t, bundle, c.Kubectl("get", "apiservice", sandbox.APIServiceName, "--output=jsonpath={.spec.caBundle}"),
		"own-certificate: all reads so far have trusted only this CA")
	inSubtest("host-network", testHostNetwork)
}

func testAudit(t *testing.T, c *realnodes.Cluster) {
	c.Kubectl("get", "nodeconfig", "node-1", "--as=auditor", "--as-group=system:masters")
	realnodes.Eventually(t, func(t *assert.CollectT) {
		logs, err := c.TryKubectl("", "logs", "--namespace="+sandbox.Namespace, "--selector=app.kubernetes.io/name", "--tail=50")
		require.NoError(t, err)
		assert.Regexp(t, `nodeconfigs/node-1.*"verb":"get".*"username":"auditor"`, logs)
	})
}

func testTeams(t *testing.T, c *realnodes.Cluster) {
	const roles = "--filename=artifacts/examples/teams/roles.yaml"
	c.Kubectl("apply", roles)
	t.Cleanup(func() { c.Kubectl("delete", roles, "--filename=artifacts/components/teams/policy.yaml") })
	const config = `apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: mtu}
spec: {component: network, config: {mtu: 1500}}`
	as := func(team string, args ...string) error {
		_, err := c.TryKubectl(config, append(args, "--filename=-", "--as=member", "--as-group="+team)...)
		return err
	}
	realnodes.Eventually(t, func(t *assert.CollectT) {
		assert.ErrorContains(t, as("platform-team", "create", "--dry-run=server"), "member may not create mtu")
	})
	require.NoError(t, as("network-team", "create"))
	c.Await("mtu", "NoAgents")
	require.NoError(t, as("network-team", "delete"), "the server removes its finalizer")
}

func testStartupTaint(t *testing.T, c *realnodes.Cluster) {
	const key = "startup-taint.cluster-autoscaler.kubernetes.io/nodeconfig"
	const taint = key + ":NoSchedule"
	taints := func() string { return c.Kubectl("get", "node", "node-0", "--output=jsonpath={.spec.taints[*].key}") }
	t.Cleanup(func() {
		_, _ = c.TryKubectl("", "taint", "node", "node-0", taint+"-") // It is gone if the test passes.
		c.Kubectl("delete", "pod", "workload", "--ignore-not-found")
		c.RunEverywhere("rm -rf /run/basic")
	})
	c.Apply(basicConfig(`{$cel: "'pods:' + pods.map(p, p.name).join()"}`, ""))
	c.Await("basic", "NoAgents")
	c.Kubectl("taint", "node", "node-0", taint)
	c.Kubectl("run", "workload", "--image=pause:local", `--overrides={"spec":{"nodeSelector":{"kubernetes.io/hostname":"node-0"}}}`)
	c.Kubectl("wait", "pod/workload", "--for=condition=PodScheduled=False")
	require.Equal(t, key, taints())

	c.RunService(basicAgent)
	realnodes.Eventually(t, func(t *assert.CollectT) {
		value, err := c.Nodes[0].Try("cat /run/basic/value")
		require.NoError(t, err)
		assert.Equal(t, "pods:workload", value)
	})
	assert.Empty(t, taints())
}

func testHostNetwork(t *testing.T, c *realnodes.Cluster) {
	// This is the label's value on k3s and RKE2.
	c.Kubectl("label", "nodes", "--all", "node-role.kubernetes.io/control-plane=true")
	t.Cleanup(func() {
		// containerd waits for a write, and would ignore a file that is only moved there.
		c.RunEverywhere("cp /root/cni " + realnodes.CNIConfig + "; rm /root/cni")
		c.Kubectl("label", "nodes", "--all", "node-role.kubernetes.io/control-plane-")
	})
	// A Pod cannot be removed from a network whose config has gone.
	c.Kubectl("delete", "deployment", realnodes.ServerName, "--namespace="+sandbox.Namespace, "--cascade=foreground")
	c.RunEverywhere("mv " + realnodes.CNIConfig + " /root/cni")
	for _, n := range c.Nodes {
		realnodes.Eventually(t, func(t *assert.CollectT) { assert.Equal(t, corev1.ConditionFalse, n.Ready(t).Status) })
	}

	c.Install("host-network")
	pods, err := c.Kube.CoreV1().Pods(sandbox.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var addresses []string
	for _, pod := range pods.Items {
		addresses = append(addresses, pod.Status.PodIP)
		for _, toleration := range pod.Spec.Tolerations {
			assert.False(t, toleration.Key == corev1.TaintNodeNotReady && toleration.TolerationSeconds != nil, "%s would be evicted", pod.Name)
		}
	}
	assert.ElementsMatch(t, []string{c.Nodes[0].Address, c.Nodes[1].Address}, addresses)
}
