//go:build nodes

package nodes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

const webWorkload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 6
      automountServiceAccountToken: false
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      containers:
      - name: web
        image: pause:local
        command: [/busybox, httpd, -f, -p, "8080", -h, /etc]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: default}
spec: {selector: {app: web}, ports: [{port: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: default}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}`

// Only systemd-tmpfiles, at boot, makes the files that the checks look for.
const rebootAgent = `
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
reboot: {command: [systemctl, reboot]}
components:
- name: host
  host:
    allow: {paths: [/etc/tmpfiles.d/**], programs: [/usr/bin/test]}
- name: firmware
  disruption: Reboot
  file:
    path: /etc/tmpfiles.d/firmware.conf
    template: "f /run/{{ word .Config.name }}\n"
`

const rebootConfigs = `
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: at-boot}
spec:
  component: host
  config:
    files:
      /etc/tmpfiles.d/at-boot.conf: {content: "f /run/at-boot\n", onChange: {disruption: Reboot}}
    checks:
      booted: {command: [/usr/bin/test, -e, /run/at-boot]}
  rollout: {canarySeconds: 5, nodeTimeoutSeconds: 120}
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: firmware}
spec:
  component: firmware
  config: {name: firmware}
  rollout: {canarySeconds: 5, nodeTimeoutSeconds: 120}`

// requestWeb asks each ready endpoint of the Service once, as a load balancer might.
func requestWeb(c *realnodes.Cluster) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	found, err := c.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=web"})
	if err != nil {
		return err
	}
	err = errors.New("the Service has no ready endpoint")
	for _, slice := range found.Items {
		for _, endpoint := range slice.Endpoints {
			if !*endpoint.Conditions.Ready {
				continue
			}
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+endpoint.Addresses[0]+":8080/hostname", nil)
			var response *http.Response
			response, err = new(http.Transport{DisableKeepAlives: true}).RoundTrip(request)
			if err != nil {
				return err
			}
			_ = response.Body.Close()
			if response.StatusCode != http.StatusOK {
				return errors.New(response.Status)
			}
		}
	}
	return err
}

// underLoad runs disturb while the workload gets requests. It checks that at most one
// node is ever cordoned, and returns the leaders of the reconciler that it has seen.
func underLoad(t *testing.T, c *realnodes.Cluster, disturb func()) (leaders sets.Set[string]) {
	c.Apply(webWorkload)
	t.Cleanup(func() { c.Kubectl("delete", "--namespace=default", "deployment,service,poddisruptionbudget", "web") })
	c.Kubectl("rollout", "status", "--namespace=default", "deployment/web")
	realnodes.Eventually(t, func(t *assert.CollectT) { assert.NoError(t, requestWeb(c)) })

	done, requests := make(chan struct{}), 0
	leaders = sets.New[string]()
	var client wait.Group
	client.Start(func() {
		wait.Until(func() {
			requests++
			assert.NoError(t, requestWeb(c))
			cordoned, err := c.Kube.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
			if assert.NoError(t, err) {
				assert.LessOrEqual(t, len(cordoned.Items), 1)
			}
			lease, err := c.Kube.CoordinationV1().Leases(sandbox.Namespace).Get(context.Background(), "nodeconfig-reconciler", metav1.GetOptions{})
			if assert.NoError(t, err) && *lease.Spec.HolderIdentity != "" {
				leaders.Insert(*lease.Spec.HolderIdentity)
			}
		}, 500*time.Millisecond, done)
	})
	defer func() {
		close(done)
		client.Wait()
		t.Logf("%d rounds of requests", requests)
		assert.Greater(t, requests, 1)
	}()
	disturb()
	return leaders
}

// bootCounts returns how often each node has booted. Call it only while all are up.
func bootCounts(t *testing.T, c *realnodes.Cluster) (counts []int) {
	for _, n := range c.Nodes {
		realnodes.Eventually(t, func(t *assert.CollectT) {
			_, err := n.Try("true")
			assert.NoError(t, err)
		})
		count, err := strconv.Atoi(n.Run("journalctl --quiet --list-boots | wc -l"))
		require.NoError(t, err)
		counts = append(counts, count)
	}
	return counts
}

func rebootsSince(t *testing.T, c *realnodes.Cluster, before []int) []int {
	counts := bootCounts(t, c)
	for i := range counts {
		counts[i] -= before[i]
	}
	return counts
}

func awaitNoMaintenance(t *testing.T, c *realnodes.Cluster) {
	realnodes.Eventually(t, func(t *assert.CollectT) {
		cordoned, err := c.Kube.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{FieldSelector: "spec.unschedulable=true"})
		require.NoError(t, err)
		assert.Empty(t, cordoned.Items)
	})
	c.AwaitServer()
}

func TestTwoComponentsShareOneRebootOfOneNodeAtATime(t *testing.T) {
	c := realnodes.Use(t)
	c.Install("maintenance")
	for _, n := range c.Nodes {
		n.Undo("rm -f /etc/tmpfiles.d/at-boot.conf /etc/tmpfiles.d/firmware.conf /run/at-boot /run/firmware")
	}
	c.RunService(rebootAgent)
	before := bootCounts(t, c)

	leaders := underLoad(t, c, func() {
		c.Apply(rebootConfigs)
		c.Await("at-boot", "RolledOut")
		c.Await("firmware", "RolledOut")
		awaitNoMaintenance(t, c)
	})
	assert.Equal(t, []int{1, 1}, rebootsSince(t, c, before))
	c.RunEverywhere("test -e /run/at-boot; test -e /run/firmware")
	assert.Greater(t, leaders.Len(), 1, "one of the drains evicts the leader")
}

// The guests boot without GRUB, so the argument never arrives and the check fails.
func TestKernelArgumentThatFailsItsCheckCostsOnlyTheCanary(t *testing.T) {
	c := realnodes.Use(t)
	c.Install("maintenance")
	for i, n := range c.Nodes {
		n.Undo("rm -rf /usr/sbin/update-grub /etc/default/grub.d /var/log/update-grub")
		n.WriteFile("/usr/sbin/update-grub", "#!/bin/sh\necho \"with $(ls /etc/default/grub.d 2>/dev/null)\" >>/var/log/update-grub\n")
		n.Run("chmod +x /usr/sbin/update-grub; touch /var/log/update-grub")
		c.Kubectl("label", "--overwrite", "node", n.Name, fmt.Sprint("rack=r", i))
	}
	t.Cleanup(func() { c.Kubectl("label", "nodes", "--all", "rack-") })
	c.RunService(strings.Replace(c.Example("kernel-argument/agent.yaml"), "reboot:\n", "reboot:\n  checkTimeout: 10s\n", 1))
	onExample(c, "apply", "kernel-argument", "maintenance.yaml", "policy.yaml")
	t.Cleanup(func() { c.Kubectl("delete", "maintenancepolicy", "saturdays") })
	c.Kubectl("patch", "maintenancepolicy", "saturdays", "--type=merge", "--patch", `{"spec":{"windows":null}}`)
	// A first rollout could only halt.
	c.Apply(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: ClusterConfig, metadata: {name: base}, spec: {component: host, config: {}, rollout: {canarySeconds: 0}}}`)
	c.Await("base", "RolledOut")
	before := bootCounts(t, c)

	var canary string
	underLoad(t, c, func() {
		onExample(c, "apply", "kernel-argument", "config.yaml")
		failure := c.Await("iommu", "RolledBack").Status.Failures[0]
		assert.Equal(t, "HealthCheckFailed", failure.Reason, failure.Message)
		canary = failure.NodeName
		awaitNoMaintenance(t, c)
	})
	reboots := rebootsSince(t, c, before)
	assert.Equal(t, []int{0, 2}, slices.Sorted(slices.Values(reboots)))
	for i, n := range c.Nodes {
		n.Run("test ! -e /etc/default/grub.d")
		want := map[bool]string{true: "with 60-iommu.cfg\nwith"}[n.Name == canary]
		assert.Equal(t, want, n.Run("cat /var/log/update-grub"), "%s rebooted %d times", n.Name, reboots[i])
	}
}
