//go:build nodes

package nodes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

func TestFencingExampleAsksTheDriverOnARealNode(t *testing.T) {
	const userKey, wrongKey = "the-storage-key", "an-expired-key"
	c := realnodes.Use(t)
	// Only the first node runs drivers.
	n, other := c.Nodes[0], c.Nodes[1]
	for _, n := range c.Nodes {
		n.Undo("rm -rf /usr/local/bin/find-clients /usr/local/bin/fence-standin /var/lib/kubelet/plugins/*.csi.ceph.com")
		n.Install("./artifacts/examples/fencing/find-clients", "/usr/local/bin/find-clients")
	}
	n.Install("./test/internal/fencedriver/standin", "/usr/local/bin/fence-standin")
	n.Run("ip link add storage0 up type dummy; ip address add 198.51.100.11/24 dev storage0")
	n.Undo("ip link delete storage0")
	n.Run("ip route add unreachable 203.0.113.0/24")
	n.Undo("ip route delete unreachable 203.0.113.0/24")
	for _, driver := range []string{"rbd", "cephfs"} {
		n.Run(fmt.Sprintf(`dir=/var/lib/kubelet/plugins/%[1]s.csi.ceph.com; mkdir -p $dir
systemd-run --quiet --collect --unit=csi-%[1]s fence-standin --socket=$dir/csi-addons.sock --user-key=%[2]s`, driver, userKey))
		n.Undo("systemctl stop csi-" + driver)
	}
	writeSecret := func(class, key string) {
		c.SetSecret("fencing", class+"-fencing", "userID: fencing-user, userKey: "+key)
	}
	for _, class := range []string{"block", "shared", "archive"} {
		writeSecret(class, userKey)
	}
	c.RunService(c.Example("fencing/agent.yaml"))

	found := func(class, address string) string {
		return fmt.Sprintf(`%q: {"clients": [{"id": "ceph-east", "cidrs": ["%s/32"]}]}`, class, address)
	}
	failed := func(class, driver, code string) string {
		return fmt.Sprintf(`%q: {"error": "driver %s.csi.ceph.com: GetFenceClients failed with %s; see the driver's log"}`, class, driver, code)
	}
	awaitClasses := func(n *realnodes.Node, classes ...string) {
		t.Helper()
		realnodes.Eventually(t, func(t *assert.CollectT) {
			_, report := c.TryComponent(t, n.Name, "fencing")
			require.NotNil(t, report.Details, report.Message)
			assert.JSONEq(t, `{"classes": {`+strings.Join(classes, ",")+`}}`, string(report.Details.Raw))
		})
	}
	annotations := func() string { return c.Kubectl("get", "nodes", "--output=jsonpath={.items[*].metadata.annotations}") }
	annotationsBefore := annotations()

	t.Log("Classes are created, deleted and created again")
	onExample(c, "apply", "fencing", "policy.yaml", "schema.yaml", "configs.yaml")
	awaitClasses(n, found("block", "198.51.100.11"), found("shared", "198.51.100.11"))
	awaitClasses(other)
	c.Kubectl("delete", "clusterconfig", "fencing-block")
	awaitClasses(n, found("shared", "198.51.100.11"))

	t.Log("A failing class does not hide the others")
	onExample(c, "apply", "fencing", "configs.yaml", "unreachable.yaml")
	archive := failed("archive", "rbd", "Unavailable")
	awaitClasses(n, archive, found("block", "198.51.100.11"), found("shared", "198.51.100.11"))

	t.Log("A changed address is reported, and a secret that the driver quotes is not")
	n.Run("ip address flush dev storage0; ip address add 198.51.100.99/24 dev storage0")
	writeSecret("shared", wrongKey)
	awaitClasses(n, archive, found("block", "198.51.100.99"), failed("shared", "cephfs", "Unauthenticated"))
	assert.Contains(t, n.Run("journalctl --sync; journalctl --boot --unit=csi-cephfs"), wrongKey)
	assert.NotRegexp(t, userKey+"|"+wrongKey, c.Kubectl("get", "nodeconfigs,nodereports", "--output=json")+
		n.Run("journalctl --boot --unit=nodeconfig-agent"))
	assert.Equal(t, annotationsBefore, annotations())
}
