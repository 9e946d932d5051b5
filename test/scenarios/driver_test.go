package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/harness"
)

const (
	driverFile = "etc/network-driver/config.json"

	virtioPool   = `{"name": "virtio", "filter": {"drivers": ["virtio-pci"]}}`
	catchAllOnly = `{"driverName": "devices.example.com", "pools": [` + virtioPool + `]}`
)

func driverConfig(pools, iface string) string {
	return `{"driverName": "devices.example.com", "pools": [` + pools + `], "deviceManagerConfigs": {"sriov": {"enabled": true, "ifaces": [` + iface + `]}}}`
}

func TestNetworkDriverExampleLayersPoolsWithoutNeedlessRestarts(t *testing.T) {
	t.Parallel()
	const connectxPools = virtioPool + `, {"name": "fast", "filter": {"vendorIDs": ["15b3"], "pfNames": ["ens2f0"]}}`
	e := newExample(t, harness.Start(t, sandbox.Options{Nodes: 4}), "network-driver")
	nodes := plainMachines(t, 4)
	overridden, e810, connectx, plain := nodes[0], nodes[1], nodes[2], nodes[3]
	e.Kubectl("label", "nodes", overridden.name, e810.name, "example.com/nic=e810")
	e.Kubectl("label", "nodes", connectx.name, "example.com/nic=connectx")
	e.startAgents(nodes)

	e.step("a catch-all, a class and an override merge", func(t *testing.T, e *example) {
		e.apply("policy.yaml", "schema.yaml", "configs.yaml")
		e.awaitRolledOut(nodes, "driver-schema", "driver-defaults", "driver-e810", "driver-connectx", "driver-node-0")
		for node, want := range map[*machine]string{
			plain:      catchAllOnly,
			connectx:   driverConfig(connectxPools, `{"ifName": "ens2f0", "vfCount": 16}`),
			e810:       driverConfig(virtioPool+`, {"name": "fast", "filter": {"vendorIDs": ["8086"], "deviceIDs": ["1889"]}}`, `{"ifName": "ens1f0", "vfCount": 8}`),
			overridden: driverConfig(`{"name": "fast", "filter": {"pciAddrs": ["0000:3b:01.0"]}}`, `{"ifName": "ens1f0", "vfCount": 2}`),
		} {
			assert.JSONEq(t, want, node.read(t, driverFile), node.name)
		}
	})
	restarts := unitCallCounts(t, nodes)

	e.step("an overlap is reported on both configs and restarts nothing", func(t *testing.T, e *example) {
		const path = "/deviceManagerConfigs/sriov/ifaces/[ifName=ens2f0]/vfCount"
		before, history := e.served(t, connectx.name), e.record()
		e.apply("overlap.yaml")
		held := e.await("driver-connectx-dense", configv1alpha1.ReasonConflict, "driver-connectx and driver-connectx-dense", path, connectx.name)
		conflict := configv1alpha1.Conflict{ClusterConfigName: "driver-connectx", Path: path, NodeCount: 1, SampleNodeNames: []string{connectx.name}}
		assert.Equal(t, []configv1alpha1.Conflict{conflict}, held.Status.Conflicts)

		conflict.ClusterConfigName = held.Name
		e.awaitConflicts("driver-connectx", conflict)
		assert.Subset(t, []string{before}, history()[connectx.name])
		assert.Equal(t, restarts, unitCallCounts(t, nodes))
	})

	e.step("deleting the rival releases it, with one restart", func(t *testing.T, e *example) {
		e.Kubectl("delete", "clusterconfig", "driver-connectx")
		e.awaitRolledOut(nodes, "driver-connectx-dense")
		e.awaitConflicts("driver-connectx-dense")
		assert.JSONEq(t, driverConfig(connectxPools, `{"ifName": "ens2f0", "vfCount": 64}`), connectx.read(t, driverFile))
		assert.Equal(t, "restart network-driver.service", connectx.lastUnitCall(t))
		restarts[2]++
		assert.Equal(t, restarts, unitCallCounts(t, nodes))
	})

	e.step("a node that stops matching is cleaned up", func(t *testing.T, e *example) {
		e.Kubectl("label", "node", e810.name, "example.com/nic-")
		e.awaitRolledOut(nodes)
		assert.JSONEq(t, catchAllOnly, e810.read(t, driverFile))

		e.Kubectl("label", "node", e810.name, "example.com/network-driver=disabled")
		e.awaitRolledOut(nodes)
		assert.EqualValues(t, v1alpha1.ComponentAbsent, e.served(t, e810.name))
		assert.NoFileExists(t, e810.path(driverFile))
		assert.Equal(t, "stop network-driver.service", e810.lastUnitCall(t))
		restarts[1] += 2
		assert.Equal(t, restarts, unitCallCounts(t, nodes))
		harness.Eventually(t, func(t *assert.CollectT) {
			assert.Equal(t, "3 1", e.Kubectl("get", "clusterconfigs", "driver-defaults", "driver-e810", "-o=jsonpath={.items[*].status.nodes.selected}"))
		})
	})

	e.step("SR-IOV is off unless a config enables it", func(t *testing.T, e *example) {
		e.Kubectl("label", "node", overridden.name, "example.com/nic-")
		e.awaitRolledOut(nodes)
		assert.Contains(t, e.served(t, overridden.name), `"sriov":{"enabled":false,`)
		restarts[0]++
	})

	e.step("a server restart writes nothing", func(t *testing.T, e *example) {
		e.awaitReconciler("marker-before")
		for _, node := range nodes {
			harness.Eventually(t, func(t *assert.CollectT) {
				assert.NotContains(t, e.Kubectl("nodeconfig", "history", node.name, "-o", "json"), `"recorded": false`)
			})
		}
		revision := e.EtcdRevision()
		require.NoError(t, e.Replica(0).Restart(t.Context()))
		harness.Eventually(t, func(t *assert.CollectT) {
			assert.GreaterOrEqual(t, e.metric(t, 0, "nodeconfig_open_watches"), float64(len(nodes)), "the agents are not back")
		})
		e.awaitReconciler("marker-after")

		writes, err := e.EtcdWritesSince(t.Context(), revision)
		require.NoError(t, err)
		require.NotEmpty(t, writes, "the marker's writes must show")
		for _, write := range writes {
			if !strings.Contains(write.Key, "marker-") {
				assert.NotRegexp(t, `/(config|internal)\.nodeconfig\.dev/|/events/.*driver|/minions/`, write.Key)
			}
		}
		assert.Equal(t, restarts, unitCallCounts(t, nodes))
	})
}

func (e *example) awaitConflicts(name string, want ...configv1alpha1.Conflict) {
	e.t.Helper()
	harness.Eventually(e.t, func(t *assert.CollectT) {
		config, err := e.Client.ConfigV1alpha1().ClusterConfigs().Get(e.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		assert.Equal(t, want, config.Status.Conflicts)
	})
}

// awaitReconciler rolls out a config of a new component, which the leader's queue
// processes after everything that it holds now.
func (e *example) awaitReconciler(name string) {
	e.t.Helper()
	e.Apply(clusterConfig(name, name, "nodeNames: [none], config: {a: 1}"))
	e.await(name, configv1alpha1.ReasonNoNodesSelected)
}
