package network

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

const (
	portsInABridge = `{"layer2s": {"100": {"ports": ["eth1", "eth2"], "mtu": 9000}}}`
	portsInABond   = `{"bonds": {"bond0": {"ports": ["eth1", "eth2"], "mtu": 9000}}}`
)

func newNodeWithCards(t *testing.T) (n, far *node) {
	n, far = newPair(t)
	n.addCards(far)
	return n, far
}

// forEachMaster runs a test with eth1 and eth2 as the ports of a bridge, and of a bond.
func forEachMaster(t *testing.T, test func(t *testing.T, config, master string)) {
	t.Run("bridge", func(t *testing.T) { test(t, portsInABridge, "l2.100") })
	t.Run("bond", func(t *testing.T) {
		needKernel(t, kindBond)
		test(t, portsInABond, "bond0")
	})
}

func (n *node) assertPorts(master string, mtu int, ports ...string) {
	n.t.Helper()
	for i, port := range n.cards(ports...) {
		assert.Equal(n.t, card{up: true, mtu: mtu, master: n.attrs(master).Index, mac: port.mac}, port, ports[i])
	}
}

func TestPortCarriesTrafficAndIsPutBack(t *testing.T) {
	n, far := newNodeWithCards(t)
	before := n.cards("eth1", "eth2")
	require.NoError(t, n.apply(`{"layer2s": {"100": {"vni": 1, "ports": ["eth1", "eth2"], "addresses": ["10.1.0.1/24"]}}}`))
	n.assertPorts("l2.100", 1500, "eth1")
	n.assertPorts("l2.100", 1450, "eth2")
	assert.Equal(t, 1450, n.attrs("l2.100").MTU)
	far.sh("ip addr add 10.1.0.2/24 dev wire1")
	far.listen("10.1.0.2:80")
	n.assertReaches("10.1.0.2:80", far)

	n.workload("guest", "l2.100")
	require.NoError(t, n.apply(`{"layer2s": {"100": {"vni": 1}, "200": {"ports": ["eth1"], "mtu": 9000}}}`))
	n.assertPorts("l2.200", 9000, "eth1")
	n.assertPorts("l2.100", 1500, "guest")
	assert.Equal(t, before[1:], n.cards("eth2"))
	n.remove()
	assert.Equal(t, before, n.cards("eth1", "eth2"))

	// What was put back is forgotten.
	n.sh("ip link set eth1 mtu 2000 up")
	changed := n.cards("eth1", "eth2")
	require.NoError(t, n.apply(portsInABridge))
	n.remove()
	assert.Equal(t, changed, n.cards("eth1", "eth2"))
}

func TestPortsArePutBackAfterAChangeThatStopsMidway(t *testing.T) {
	forEachMaster(t, func(t *testing.T, config, master string) {
		n, _ := newNodeWithCards(t)
		before := n.cards("eth1", "eth2")
		// The ports are changed before the route fails.
		broken := `{"routes": [{"destination": "10.0.0.0/8", "device": "eth9"}], ` + config[1:]
		// Each script leaves what a kill would at another point of a change or of its undoing.
		for _, script := range []string{
			"true",
			"ip link del " + master,
			"ip link set eth2 nomaster; ip link set eth2 down",
			"ip link set eth1 nomaster; ip link set eth1 mtu 1500 up",
		} {
			require.Error(t, n.apply(broken))
			n.assertPorts(master, 9000, "eth1", "eth2")
			n.sh(script)
			require.NoError(t, n.restore(`{}`))
			assert.Equal(t, before, n.cards("eth1", "eth2"), script)
		}
	})
}

func TestPortsArePutBackAfterAReboot(t *testing.T) {
	forEachMaster(t, func(t *testing.T, config, master string) {
		n, _ := newNodeWithCards(t)
		want := n.cards("eth1", "eth2")
		require.NoError(t, n.apply(config))

		// The agent starts before eth2 is set up, and the cards have been replaced.
		n = n.reboot()
		n.addCards(newNode(t, "far"))
		n.sh("ip link set eth2 mtu 1500 down")
		for i, now := range n.cards("eth1", "eth2") {
			want[i].mac = now.mac
		}
		require.NoError(t, n.restore(config))
		n.assertPorts(master, 9000, "eth1", "eth2")
		n.remove()
		assert.Equal(t, want, n.cards("eth1", "eth2"))
	})
}

func TestMissingPortDoesNotKeepTheRestDownAfterAReboot(t *testing.T) {
	forEachMaster(t, func(t *testing.T, config, master string) {
		n, _ := newNodeWithCards(t)
		n.sh("ip link del eth1")
		config = `{"routes": [{"destination": "10.0.0.0/8", "type": "blackhole"}], ` + config[1:]
		n.assertRefuses(config, "there is no link eth1")
		assert.ErrorContains(t, n.restore(config), "there is no link eth1")
		n.assertPorts(master, 9000, "eth2")
		assert.Contains(t, n.sh("ip route"), "blackhole 10.0.0.0/8")
	})
}

func TestLinkThatAnotherProgramUsesIsRefusedAsAPort(t *testing.T) {
	forEachMaster(t, func(t *testing.T, config, _ string) {
		for script, want := range map[string]string{
			"ip link add br0 type bridge; ip link set eth2 master br0": "it belongs to br0, which the agent did not make",
			"ip link set eth2 master l2.7":                             "another program has attached it to l2.7",
			"ip addr add 10.0.0.1/24 dev eth2":                         "it has the address 10.0.0.1/24",
			"ip addr add 2001:db8::1/64 dev eth2":                      "it has the address 2001:db8::1/64",
			"ip route add 10.0.0.7 dev eth2":                           "it has the route to 10.0.0.7/32",
		} {
			n, _ := newNodeWithCards(t)
			require.NoError(t, n.apply(`{"layer2s": {"7": {"vni": 7}}}`))
			n.sh(script)
			n.assertRefuses(config, want)
		}
	})
}

func TestPortThatAnotherProgramHasTakenIsLeftToIt(t *testing.T) {
	n, _ := newNodeWithCards(t)
	require.NoError(t, n.apply(portsInABridge))
	n.sh("ip link add br0 type bridge; ip link set eth2 master br0; ip link set eth1 nomaster; ip addr add 10.0.0.1/24 dev eth1")
	n.remove()
	n.assertPorts("br0", 9000, "eth2")
	assert.True(t, n.cards("eth1")[0].up, "it was down at first, but now has an address")
}

func TestDamagedRecordOfPortsChangesNothing(t *testing.T) {
	for _, file := range []string{engine.StoreFile, entriesFile, originalsFile} {
		n, _ := newNodeWithCards(t)
		require.NoError(t, n.apply(portsInABridge))
		require.NoError(t, os.WriteFile(n.handler.dir.Path(file), []byte("{"), 0o600))
		n.assertRefuses(`{}`, file)
	}
}
