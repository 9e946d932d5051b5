package network

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

const drifting = `{
	"vtep": {"address": "192.0.2.1", "peers": ["192.0.2.2"]},
	"layer2s": {"100": {"vni": 100, "ports": ["eth1"], "addresses": ["10.1.0.11/24", "10.1.0.1/24", "2001:db8:1::1/64"]}},
	"routes": [
		{"destination": "10.7.0.0/16", "gateway": "10.1.0.2"},
		{"destination": "10.8.0.0/16", "device": "eth0"},
		{"destination": "10.9.0.0/16", "gateway": "192.0.2.2", "table": 200, "metric": 5},
		{"destination": "2001:db8:9::/48", "gateway": "2001:db8:1::2"}],
	"rules": [{"priority": 100, "to": "10.9.0.0/16", "table": 200}]}`

const (
	viaBridge = "route:10.7.0.0/16 route:2001:db8:9::/48"
	viaUplink = "route:10.8.0.0/16 route:10.9.0.0/16,table=200,metric=5"
)

// drift returns the resources that differ, and expects the comparison to change nothing.
func (n *node) drift(config string) (repairable, reportOnly []string) {
	n.t.Helper()
	before := n.snapshot()
	for _, difference := range n.diff(config) {
		if difference.ReportOnly {
			reportOnly = append(reportOnly, difference.Resource)
		} else {
			repairable = append(repairable, difference.Resource)
		}
	}
	assert.Equal(n.t, before, n.snapshot())
	return repairable, reportOnly
}

// driftCase is a script that breaks the node, the resources that then differ, and part of a message.
type driftCase struct{ script, resources, message string }

// assertRepairs runs the cases one after the other on a node that has the config.
func (n *node) assertRepairs(config string, cases []driftCase) {
	n.t.Helper()
	require.NoError(n.t, n.apply(config))
	applied := n.snapshot()
	for _, c := range cases {
		n.sh(c.script)
		repairable, reportOnly := n.drift(config)
		assert.ElementsMatch(n.t, strings.Fields(c.resources), repairable, c.script)
		assert.Empty(n.t, reportOnly, c.script)
		assert.Contains(n.t, fmt.Sprint(n.diff(config)), c.message, c.script)
		require.NoError(n.t, n.repair(config), c.script)
		require.Equal(n.t, applied, n.snapshot(), c.script)
	}
}

func TestDriftIsReportedAndRepaired(t *testing.T) {
	n, _ := newNodeWithCards(t)
	n.assertRepairs(drifting, []driftCase{
		{"ip link set eth0 down; ip link set eth0 up", viaUplink, "is missing"},
		{"ip link set l2.100 down; ip link set l2.100 up", viaBridge + " address:l2.100/2001:db8:1::1/64", "is missing"},
		{"ip link set l2.100 down", viaBridge + " address:l2.100/2001:db8:1::1/64 link:l2.100", "state: down, should be up"},
		// systemd-networkd does this.
		{"for f in -4 -6; do ip $f route flush table all proto 177; done", viaBridge + " " + viaUplink, "is missing"},
		{"ip route replace 10.7.0.0/16 via 10.1.0.3 proto 177", "route:10.7.0.0/16", "should be via 10.1.0.2"},
		{"ip route add blackhole 10.6.0.0/16 proto 177", "route:10.6.0.0/16", "is no longer in the config"},
		{"ip addr del 10.1.0.11/24 dev l2.100", "address:l2.100/10.1.0.11/24", "is missing"},
		{"ip addr del 10.1.0.11/24 dev l2.100; ip addr add 10.1.0.11/24 brd + dev l2.100", "address:l2.100/10.1.0.11/24", "not the source"},
		{"ip link del l2.100", viaBridge + " link:l2.100 link:vx.100 link:eth1", "master: none, should be l2.100"},
		// A bridge takes the MTU of the port that remains.
		{"ip link del vx.100", "link:vx.100 link:l2.100", "is missing"},
		{"ip link del vx.100; ip link add vx.100 group 1852008039 type vxlan id 7 dstport 4789; ip link set l2.100 mtu 1450", "link:vx.100", "with VNI 100"},
		{"ip link set l2.100 mtu 1400", "link:l2.100", "MTU: 1400, should be 1450"},
		{"ip link set eth1 mtu 1400 down", "link:eth1", "MTU: 1400, should be 1500; state: down"},
		{"ip link set eth1 nomaster", "link:eth1", "master: none"},
		{"ip link set l2.100 address 02:00:00:00:00:09", "link:l2.100", "MAC address: 02:00:00:00:00:09"},
		{"bridge fdb del 00:00:00:00:00:00 dev vx.100 dst 192.0.2.2", "peer:vx.100/192.0.2.2", "is missing"},
		{"ip rule del priority 100", "rule:100", "is missing"},
		{"ip rule del priority 100; ip rule add priority 100 fwmark 0x6e636667/0 table 7", "rule:100", "table 200"},
	})
}

func TestDriftOfBondsAndVLANLinksIsReportedAndRepaired(t *testing.T) {
	needKernel(t, kindBond, kindVLAN)
	n, _ := newNodeWithCards(t)
	n.assertRepairs(`{"bonds": {"b": {"ports": ["eth1"], "mode": "802.3ad"}},
		"vlans": {"v": {"parent": "b", "id": 5, "mtu": 1400, "addresses": ["10.5.0.1/24"]}}}`, []driftCase{
		{"ip link set dev b type bond miimon 50", "link:b", "miimon 50"},
		{"ip link set dev v mtu 1300", "link:v", "MTU: 1300, should be 1400"},
		{"ip link set dev eth1 mtu 1300", "link:eth1", "MTU: 1300, should be 1500"},
		{"ip addr del 10.5.0.1/24 dev v", "address:v/10.5.0.1/24", "is missing"},
		{"ip link del dev v", "link:v", "is missing"},
		{"ip link del dev b", "link:b link:v link:eth1", "master: none, should be b"},
	})
}

func TestLostIsolationIsReportedAndRepaired(t *testing.T) {
	needKernel(t, kindVRF)
	n := newNode(t, "a")
	n.assertRepairs(`{"vrfs": {"red": {"table": 100}}, "layer2s": {"1": {"vni": 1, "vrf": "red"}}}`, []driftCase{
		{"ip route del unreachable default table 100 metric 4285424486", "route:0.0.0.0/0,table=100,metric=4285424486", "is missing"},
		{"ip -6 route del unreachable default table 100 metric 4285424486", "route:::/0,table=100,metric=4285424486", "is missing"},
		{"ip -6 rule del priority 0 fwmark 0x6e636667/0", "rule:l3mdev/ipv6", "is missing"},
		{"ip rule del priority 0 fwmark 0x6e636667/0; ip rule add priority 0 l3mdev fwmark 0x6e636667/0 protocol kernel", "rule:l3mdev/ipv4", "comes after"},
		{"ip link set l2.1 nomaster", "link:l2.1", "master: none, should be red"},
		{"ip link del red", "link:red link:l2.1", "is missing"},
	})
}

func TestWhatTheConfigNoLongerWantsIsListed(t *testing.T) {
	n, _ := newNodeWithCards(t)
	require.NoError(t, n.apply(drifting))
	repairable, _ := n.drift(`{}`)
	assert.ElementsMatch(t, strings.Fields(viaBridge+" "+viaUplink+" rule:100 link:eth1 link:l2.100 link:vx.100"), repairable)

	const smaller = `{"vtep": {"address": "192.0.2.1"}, "layer2s": {"100": {"vni": 100, "addresses": ["10.1.0.11/24"]}}}`
	repairable, _ = n.drift(smaller)
	assert.Subset(t, repairable, strings.Fields("link:eth1 peer:vx.100/192.0.2.2 address:l2.100/10.1.0.1/24 address:l2.100/2001:db8:1::1/64"))
	assert.NoError(t, n.repair(smaller))
}

func TestCarrierAndWhatOthersAddAreNoDrift(t *testing.T) {
	n, far := newNodeWithCards(t)
	require.NoError(t, n.apply(drifting))
	stored, err := os.Stat(n.handler.dir.Path(engine.StoreFile))
	require.NoError(t, err)
	far.sh("ip link set eth0 down; ip link set wire1 down")
	n.workload("guest", "l2.100")
	n.sh(`ip addr add 10.1.0.100/24 dev l2.100
		ip addr del 2001:db8:1::1/64 dev l2.100; echo 100 >/proc/sys/net/ipv6/conf/l2.100/dad_transmits; ip addr add 2001:db8:1::1/64 dev l2.100
		ip route add 10.7.0.0/16 via 10.1.0.3 metric 20 proto bgp; ip route add unreachable default table 9 proto kernel
		ip rule add priority 100 table 9; bridge fdb append 00:00:00:00:00:00 dev vx.100 dst 192.0.2.77`)
	require.Contains(t, n.sh("ip addr show l2.100 scope global"), "tentative")
	assert.Empty(t, n.diff(drifting))

	now, err := os.Stat(n.handler.dir.Path(engine.StoreFile))
	require.NoError(t, err)
	assert.True(t, os.SameFile(stored, now) && stored.ModTime().Equal(now.ModTime()), "a comparison writes nothing")
}

func TestWhatCannotBeRepairedIsOnlyReportedAndTheRestIsRepaired(t *testing.T) {
	for _, c := range []driftCase{
		{"ip link set eth0 down", viaUplink, "link eth0 is down"},
		{"ip addr del 192.0.2.1/24 dev eth0; ip route add 10.8.0.0/16 dev eth0 proto 177", "route:10.9.0.0/16,table=200,metric=5", "on none of the node's networks"},
		{"ip route replace 10.7.0.0/16 via 10.1.0.3", "route:10.7.0.0/16", "that the agent did not make"},
		{"ip link del eth1", "link:eth1", "there is no link eth1"},
		{"ip link add br0 type bridge; ip link set eth1 master br0", "link:eth1", "it belongs to br0"},
		{"ip link del l2.100; ip link add l2.100 type bridge", viaBridge + " link:l2.100 link:vx.100 link:eth1", "link l2.100 exists"},
		{"ip link del vx.100; ip link set l2.100 mtu 1450; ip link add theirs type vxlan id 100 dstport 4789", "link:vx.100", "link theirs has VNI 100"},
	} {
		n, _ := newNodeWithCards(t)
		require.NoError(t, n.apply(drifting))
		n.sh(c.script + "; ip rule del priority 100")
		repairable, reportOnly := n.drift(drifting)
		assert.Equal(t, []string{"rule:100"}, repairable, c.script)
		assert.ElementsMatch(t, strings.Fields(c.resources), reportOnly, c.script)
		assert.Contains(t, fmt.Sprint(n.diff(drifting)), c.message)

		assert.Error(t, n.repair(drifting), c.script)
		repairable, remaining := n.drift(drifting)
		assert.Empty(t, repairable, c.script)
		assert.Equal(t, reportOnly, remaining, c.script)
	}
}

func TestIPv6AddressWithAnotherPrefixLengthIsOnlyReported(t *testing.T) {
	n := newNode(t, "a")
	config := withAddresses("2001:db8:1::1/64")
	require.NoError(t, n.apply(config))
	n.sh("ip addr del 2001:db8:1::1/64 dev l2.100; ip addr add 2001:db8:1::1/80 dev l2.100")
	_, reportOnly := n.drift(config)
	assert.Equal(t, []string{"address:l2.100/2001:db8:1::1/64"}, reportOnly)
}

const oneRoute = `{"layer2s": {"100": {"vni": 100}}, "routes": [{"destination": "192.0.2.0/24", "type": "blackhole"}]}`

func (n *node) addForeignRoutes(count int) {
	n.sh(fmt.Sprintf(`awk 'BEGIN { for (i = 0; i < %d; i++) printf "route add 10.%%d.%%d.%%d dev lo proto bgp\n", i/65536, i/256%%256, i%%256 }' | ip -batch -`, count))
}

func TestComparisonDoesNotReadOthersRoutes(t *testing.T) {
	const routes = 2000
	n := newNode(t, "a")
	require.NoError(t, n.apply(oneRoute))
	allocations := func() float64 { return testing.AllocsPerRun(3, func() { assert.Empty(t, n.diff(oneRoute)) }) }
	before := allocations()
	n.addForeignRoutes(routes)
	assert.Less(t, allocations(), before+routes/2)
}

func BenchmarkDiffAmong200000Routes(b *testing.B) {
	n := newNode(b, "a")
	require.NoError(b, n.apply(oneRoute))
	n.addForeignRoutes(200_000)
	run := func(differences int) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				require.Len(b, n.diff(oneRoute), differences)
			}
		}
	}
	b.Run("no drift", run(0))
	n.sh("ip route flush proto 177")
	b.Run("a missing route", run(1))
}
