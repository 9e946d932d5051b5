package scenarios

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
)

const (
	findClients  = "artifacts/examples/fencing/find-clients"
	driverSocket = "csi-addons.sock"
	userKey      = "the-storage-key"
)

func TestFencingExampleReportsClientAddresses(t *testing.T) {
	t.Parallel()
	e := newExample(t, harness.Shared(t), "fencing")
	_, nodes := newFabric(t, e.Cluster, e.AddNodes("fencing", 2, map[string]string{"role": "storage"}))
	both, blockOnly := nodes[0], nodes[1]

	buildFor(t, findClients, nodes...)
	buildFor(t, "test/internal/fencedriver/standin", nodes...)
	for i, node := range nodes {
		node.ip("address add 198.51.100.%d/24 dev eth0", 11+i)
		node.runDriver("rbd.csi.ceph.com")
	}
	e.setUserKey("block", userKey)
	e.setUserKey("shared", userKey)
	stopSharedDriver := both.runDriver("cephfs.csi.ceph.com")
	e.startAgents(nodes)
	nodesBefore := e.nodeVersions(nodes)

	class := func(name, address string) string {
		return fmt.Sprintf(`%q: {"clients": [{"id": "ceph-east", "cidrs": ["%s/32"]}]}`, name, address)
	}
	shared := class("shared", "198.51.100.11")

	e.step("each node reports the classes whose driver it runs", func(_ *testing.T, e *example) {
		e.apply("policy.yaml", "schema.yaml", "configs.yaml")
		e.awaitClasses(both, class("block", "198.51.100.11")+","+shared)
		e.awaitClasses(blockOnly, class("block", "198.51.100.12"))
	})

	e.step("a class is deleted and created again", func(_ *testing.T, e *example) {
		e.Kubectl("delete", "clusterconfig", "fencing-block")
		e.awaitClasses(both, shared)
		e.awaitClasses(blockOnly, "")

		e.apply("configs.yaml")
		e.awaitClasses(both, class("block", "198.51.100.11")+","+shared)
		e.awaitClasses(blockOnly, class("block", "198.51.100.12"))
		e.awaitRolledOut(nodes, "fencing-block")
	})

	e.step("a changed address is reported with no change in the API", func(_ *testing.T, e *example) {
		blockOnly.ip("address delete 198.51.100.12/24 dev eth0")
		blockOnly.ip("address add 198.51.100.99/24 dev eth0")
		e.awaitClasses(blockOnly, class("block", "198.51.100.99"))
	})

	e.step("a driver that stops takes its class along", func(_ *testing.T, e *example) {
		stopSharedDriver()
		e.awaitClasses(both, class("block", "198.51.100.11"))
	})

	e.step("a failing class does not hide the others", func(t *testing.T, e *example) {
		e.apply("unreachable.yaml")
		e.await("fencing-archive", "SecretUnavailable", "archive-fencing")
		e.setUserKey("archive", userKey)
		e.awaitRolledOut(nodes, "fencing-archive")
		harness.Eventually(t, func(t *assert.CollectT) {
			var details struct{ Classes map[string]json.RawMessage }
			require.NoError(t, json.Unmarshal([]byte(e.details(t, both)), &details))
			assert.Contains(t, string(details.Classes["archive"]), `"error":"driver rbd.csi.ceph.com: GetFenceClients failed with Unavailable`)
			assert.Contains(t, both.read(t, "rbd.csi.ceph.com.log"), "no address of this node reaches monitor 203.0.113.1:3300")
			assert.Contains(t, string(details.Classes["block"]), "198.51.100.11/32")
		})
	})

	e.step("a rotated secret reaches the driver, whose quote of it is not passed on", func(t *testing.T, e *example) {
		const wrongKey = "an-expired-key"
		e.setUserKey("block", wrongKey)
		harness.Eventually(t, func(t *assert.CollectT) {
			assert.Contains(t, both.read(t, "rbd.csi.ceph.com.log"), wrongKey)
			assert.Contains(t, e.details(t, both), "failed with Unauthenticated")
		})
		for _, text := range []string{e.Kubectl("get", "nodeconfig", both.name, "-o=json"), both.read(t, "agent.log")} {
			assert.NotContains(t, text, wrongKey)
			assert.NotContains(t, text, userKey)
		}
	})

	e.step("a key in plain text is held", func(_ *testing.T, e *example) {
		e.Kubectl("patch", "clusterconfig", "fencing-shared", "--type=merge", "-p", `{"spec":{"config":{"classes":{"shared":{"secrets":{"userKey":"plain"}}}}}}`)
		e.await("fencing-shared", "Invalid", "userKey")
	})

	assert.Equal(t, nodesBefore, e.nodeVersions(nodes), "a Node was written to")
	e.delete("unreachable.yaml", "configs.yaml", "schema.yaml")
	_, report := e.get(t, both.name)
	assert.Nil(t, report.Details, "the details outlive the component")
}

// runDriver starts the stand-in for a CSI driver.
func (m *machine) runDriver(name string) (stop func()) {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(m.path("plugins", name), 0o700))
	return m.start(name+".log", m.path("standin"), "--socket="+m.path("plugins", name, driverSocket), "--user-key="+userKey)
}

// setUserKey creates or changes the Secret of a class.
func (e *example) setUserKey(class, key string) {
	e.t.Helper()
	result := e.TryKubectl(fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {namespace: nodeconfig-secrets, name: %s-fencing, labels: {nodeconfig.dev/component: fencing}}
stringData: {userID: fencing-user, userKey: %s}`, class, key), "apply", "--server-side", "--filename=-")
	require.Zero(e.t, result.ExitCode, result.Stderr)
}

func (e *example) details(t require.TestingT, node *machine) string {
	_, report := e.get(t, node.name)
	require.Equal(t, v1alpha1.ResultApplied, report.Result, report.Message)
	require.NotNil(t, report.Details, report.Message)
	return string(report.Details.Raw)
}

func (e *example) awaitClasses(node *machine, classes string) {
	e.t.Helper()
	harness.Eventually(e.t, func(t *assert.CollectT) {
		assert.JSONEq(t, `{"classes": {`+classes+`}}`, e.details(t, node), node.name)
	})
}

func (e *example) nodeVersions(nodes []*machine) (versions []string) {
	e.t.Helper()
	for _, node := range nodes {
		object, err := e.Kube.CoreV1().Nodes().Get(e.t.Context(), node.name, metav1.GetOptions{})
		require.NoError(e.t, err)
		versions = append(versions, object.ResourceVersion)
	}
	return versions
}
