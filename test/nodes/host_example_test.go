//go:build nodes

package nodes

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/internal/realnodes"
)

const (
	firstPassword, secondPassword = "the-first-password", "the-second-password"

	mirrorFile   = "/etc/containerd/certs.d/docker.io/hosts.toml"
	exampleUnits = "chrony containerd"
	// kernelProbe prints kernelWanted on a worker that has the example's sysctls and modules.
	kernelProbe  = "cat /proc/sys/net/core/somaxconn /proc/sys/net/ipv4/vs/expire_nodest_conn /sys/module/ip_vs/parameters/conn_tab_bits"
	kernelWanted = "32768\n1\n16"
)

var (
	exampleConfigs = []string{"host-kernel", "host-kernel-workers", "host-containerd", "host-time", "host-time-zone-a", "host-time-zone-b"}
	exampleKernel  = regexp.MustCompile(`overlay|br_netfilter|dccp|ip_vs|ip_forward =|bridge-nf|max_user_instances|somaxconn|tcp_rmem|ipv4\.vs\.`)
)

// hostFleet is two nodes for the host example. Someone has set up the first by hand,
// and the second is as Debian leaves it, with chrony off.
type hostFleet struct {
	*realnodes.Cluster
	t           *testing.T
	used, fresh *realnodes.Node
	mirror      *httptest.Server
	// password is from the mirror's latest request that had one.
	password *atomic.Value
}

func newHostFleet(t *testing.T) *hostFleet {
	c := realnodes.Use(t)
	f := &hostFleet{Cluster: c, t: t, used: c.Nodes[0], fresh: c.Nodes[1], password: &atomic.Value{}}
	c.Kubectl("label", "--overwrite", "node", f.used.Name, "topology.kubernetes.io/zone=a")
	c.Kubectl("label", "--overwrite", "node", f.fresh.Name, "topology.kubernetes.io/zone=b")
	t.Cleanup(func() { c.Kubectl("label", "nodes", "--all", "topology.kubernetes.io/zone-") })

	f.used.Undo(`systemctl disable --now chrony; rm -rf /etc/containerd/certs.d; modprobe --remove dccp
chown 0:0 /etc/chrony/chrony.conf; chmod 644 /etc/chrony/chrony.conf`)
	f.used.Run(`systemctl enable --now chrony; modprobe dccp
chgrp _chrony /etc/chrony/chrony.conf; chmod 640 /etc/chrony/chrony.conf
install -d -m 750 -o 1000 /etc/containerd/certs.d/old.example.com
echo '# an old mirror' | install -m 604 -o 1000 -g 1000 /dev/stdin /etc/containerd/certs.d/old.example.com/hosts.toml`)

	listener, err := net.Listen("tcp", realnodes.APIAddress+":0")
	require.NoError(t, err)
	f.mirror = &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, ok := r.BasicAuth(); ok && user == "nodes" {
			f.password.Store(password)
		}
		http.NotFound(w, r)
	})}}
	f.mirror.Start()
	t.Cleanup(f.mirror.Close)
	return f
}

// step runs a subtest that later ones build on.
func (f *hostFleet) step(name string, run func(*testing.T, *hostFleet)) {
	passed := f.t.Run(name, func(t *testing.T) {
		bound := *f
		bound.Cluster, bound.t = f.For(t), t
		bound.used, bound.fresh = bound.Nodes[0], bound.Nodes[1]
		run(t, &bound)
	})
	if !passed {
		// The agents still run, and later tests need the nodes as they were.
		_, err := f.TryKubectl("", "delete", "clusterconfigs", "--all")
		assert.NoError(f.t, err)
		f.t.FailNow()
	}
}

func (f *hostFleet) states() []hostState { return []hostState{stateOf(f.used), stateOf(f.fresh)} }

// applyExample changes only the addresses of the registries, which become the test's mirror.
func (f *hostFleet) applyExample() {
	f.SetSecret("host", "registry-login", "password: "+firstPassword)
	local := strings.NewReplacer("https://mirror.example.com", f.mirror.URL, "https://registry-1.docker.io", f.mirror.URL+"/upstream")
	f.Apply(f.Example("host/kernel.yaml"), local.Replace(f.Example("host/containerd.yaml")), f.Example("host/time.yaml"))
	f.awaitExample()
}

func (f *hostFleet) awaitExample() {
	for _, name := range exampleConfigs {
		f.Await(name, "RolledOut")
	}
	f.AwaitApplied("host")
}

// pullPassword returns the password that containerd sends to the mirror, which has no images.
func (f *hostFleet) pullPassword(n *realnodes.Node) any {
	f.password.Store("")
	_, err := n.Try("ctr images pull --hosts-dir=/etc/containerd/certs.d docker.io/library/missing:1")
	require.ErrorContains(f.t, err, "not found")
	return f.password.Load()
}

func containerdFileLimit(n *realnodes.Node) string {
	return n.Run(`awk '/^Max open files/ {print $4}' /proc/$(systemctl show --value --property=MainPID containerd)/limits`)
}

func (f *hostFleet) assertEnforced() {
	t := f.t
	for zone, n := range map[string]*realnodes.Node{"a": f.used, "b": f.fresh} {
		assert.Equal(t, kernelWanted, n.Run(kernelProbe), n.Name)
		assert.Contains(t, n.Run("cat /etc/chrony/chrony.conf"), "\nserver ntp1."+zone+".example.com iburst\n")
		assert.Equal(t, "enabled\nactive", n.Run("systemctl is-enabled chrony; systemctl is-active chrony"))
		assert.Equal(t, "524288", containerdFileLimit(n))
		assert.Equal(t, "600 "+mirrorFile, n.Run("find /etc/containerd/certs.d -type f -printf '%m %p'"))
		assert.Equal(t, firstPassword, f.pullPassword(n))
		n.Run("if modprobe dccp; then exit 1; fi; test ! -e /sys/module/dccp")
	}
	assert.Equal(t, "640 _chrony", f.used.Run("stat --format='%a %G' /etc/chrony/chrony.conf"), "what the config does not state is kept")
	assert.Contains(t, f.Kubectl("nodeconfig", "drift"), "No drift")
}

// breakByHand changes a resource of each kind, and waits until all are as before.
func (f *hostFleet) breakByHand(n *realnodes.Node) {
	before, repairs, containerd := stateOf(n), repairsOf(f.Cluster, n), invocation(n, "containerd")
	// The module takes its sysctl along. The edit comes last, because it starts a comparison.
	// systemctl would also rename SysV links, which mean nothing to systemd or to the agent.
	n.Run(`sysctl --write net.core.somaxconn=128; SYSTEMCTL_SKIP_SYSV=1 systemctl disable --now chrony; rmmod ip_vs
echo 'server by.hand.example.com' >>/etc/chrony/chrony.conf`)
	realnodes.Eventually(f.t, func(t *assert.CollectT) {
		_, err := n.Try("! grep -q by.hand /etc/chrony/chrony.conf")
		assert.NoError(t, err)
	})
	awaitRepairs(f.t, f.Cluster, n, repairs+5)
	assert.Empty(f.t, stateOf(n).changesSince(before))
	assert.Equal(f.t, containerd, invocation(n, "containerd"), "only the actions of what has drifted run")
}

// killChrony applies a file that chronyd can parse, but not start with.
func (f *hostFleet) killChrony(n *realnodes.Node) {
	refuseLayer(f.t, f.Cluster, n, `sysctls: {net.core.somaxconn: 999}, files: {/etc/chrony/chrony.conf: {template: "refclock PHC /dev/ptp99\n"}}`,
		"ReloadFailed", "restart chrony.service")
}

// remove deletes the example's configs, and leaves the shipped schema.
func (f *hostFleet) remove() {
	f.Kubectl(append([]string{"delete", "clusterconfig"}, exampleConfigs...)...)
	f.AwaitApplied("host")
	for _, n := range f.Nodes {
		assert.NotEqual(f.t, "524288", containerdFileLimit(n), "containerd has been restarted without the drop-in")
	}
}

// earlyProbe records what the kernel has before the agent starts.
const earlyProbe = `[Unit]
Before=nodeconfig-agent.service
[Service]
Type=oneshot
ExecStart=sh -c '` + kernelProbe + ` >/run/early-probe'
[Install]
WantedBy=multi-user.target
`

func TestHostExampleAsAServiceLeavesTheNodesAsTheyBegan(t *testing.T) {
	f := newHostFleet(t)
	f.used.WriteFile("/etc/systemd/system/early-probe.service", earlyProbe)
	f.used.Undo("systemctl disable early-probe; rm /etc/systemd/system/early-probe.service")
	f.used.Run("systemctl enable early-probe")
	f.RunService(shippedAgentFile(t))
	began := f.states()

	f.step("observed", func(t *testing.T, f *hostFleet) {
		running := invocation(f.used, exampleUnits)
		f.Apply(f.Example("host/policy.yaml"), f.Example("host/observe.yaml"))
		f.Await("host-observe", "RolledOut")
		f.applyExample()

		_, err := f.TryKubectl("", "nodeconfig", "drift")
		require.ErrorContains(t, err, "exit status 1")
		for _, text := range []string{
			"Drift on 2 of 2 nodes", "module:dccp: is loaded", "module:ip_vs: is not loaded", `sysctl:net.core.somaxconn: is "4096", not "32768"`,
			"unit:chrony.service: is disabled", "+server ntp1.b.example.com iburst", "file:" + mirrorFile, "old.example.com/hosts.toml", "limits.conf",
		} {
			assert.ErrorContains(t, err, text)
		}
		assert.NotContains(t, err.Error(), "ntp1.a.example.com", "not everyone on that node may read the file")
		for i, state := range f.states() {
			assert.Empty(t, state.changesSince(began[i]))
		}
		assert.Equal(t, running, invocation(f.used, exampleUnits))
	})

	f.step("adopted", func(_ *testing.T, f *hostFleet) {
		f.Kubectl("delete", "clusterconfig", "host-observe")
		f.awaitExample()
		f.assertEnforced()
	})

	f.step("broken by hand and repaired", func(_ *testing.T, f *hostFleet) { f.breakByHand(f.fresh) })

	f.step("broken by bad configs and restored", func(t *testing.T, f *hostFleet) {
		running := invocation(f.used, exampleUnits)
		refuseLayer(t, f.Cluster, f.used, `sysctls: {net.core.somaxconn: 999}, files: {/etc/chrony/chrony.conf: {template: "sevrer a\n"}}`,
			"ValidationFailed", "Invalid directive")
		assert.Equal(t, running, invocation(f.used, exampleUnits))
		f.killChrony(f.used)
		refuseLayer(t, f.Cluster, f.fresh, `units: {containerd.service: {dropIns: {flags: {Service: {ExecStart: ["", /usr/bin/containerd --misspelt]}}}}}`,
			"ReloadFailed", "restart containerd.service")
	})

	f.step("rebooted", func(t *testing.T, f *hostFleet) {
		n := f.used
		const written = "find /etc/chrony /etc/containerd /etc/sysctl.d /etc/modprobe.d /etc/systemd/system -type f -printf '%p %i %C@\n'"
		files, repairs := n.Run(written), repairsOf(f.Cluster, n)
		n.Reboot()
		f.AwaitApplied("host")
		assert.Equal(t, kernelWanted, n.Run("cat /run/early-probe"))
		journal := n.Run("journalctl --sync; journalctl --boot --output=cat --identifier=systemd")
		for unit := range strings.FieldsSeq(exampleUnits) {
			assert.Equal(t, 1, strings.Count(journal, "Starting "+unit+".service"), unit)
		}
		assert.Equal(t, files, n.Run(written))
		assert.Equal(t, repairs, repairsOf(f.Cluster, n))
		assertAgentHadNoFailure(t, n)
	})

	f.step("rotated", func(t *testing.T, f *hostFleet) {
		running, revision := invocation(f.used, exampleUnits), f.Await("host-containerd", "RolledOut").Status.UpdateRevision
		f.SetSecret("host", "registry-login", "password: "+secondPassword)
		realnodes.Eventually(t, func(t *assert.CollectT) {
			now, err := f.TryKubectl("", "get", "clusterconfig", "host-containerd", "--output=jsonpath={.status.updateRevision}")
			require.NoError(t, err)
			assert.NotEqual(t, revision, now)
		})
		f.awaitExample()
		public := f.Kubectl("get", "nodeconfigs,nodereports,configrevisions,clusterconfigs,events", "--all-namespaces", "--output=json")
		for _, n := range f.Nodes {
			assert.Equal(t, secondPassword, f.pullPassword(n))
			public += n.Run("journalctl --unit=nodeconfig-agent")
		}
		for _, password := range []string{firstPassword, secondPassword} {
			assert.NotContains(t, public, password)
			assert.NotContains(t, public, base64.StdEncoding.EncodeToString([]byte("nodes:"+password)))
		}
		assert.Equal(t, running, invocation(f.used, exampleUnits))
	})

	f.step("removed", func(t *testing.T, f *hostFleet) {
		f.remove()
		ended := f.states()
		assert.Empty(t, ended[0].acrossBoots(exampleKernel).changesSince(began[0].acrossBoots(exampleKernel)))
		assert.Empty(t, ended[1].changesSince(began[1]))
	})
}

func TestHostExampleAsADaemonSetLeavesTheNodesAsTheyBegan(t *testing.T) {
	f := newHostFleet(t)
	f.RunDaemonSet(shippedAgentFile(t))
	began := f.states()

	f.step("a new install manages a file with one config, and holds a wrong one", func(t *testing.T, f *hostFleet) {
		f.Apply(hostLayer("host-first", f.fresh.Name, `files: {/etc/greeting: {content: hello}}`))
		f.Await("host-first", "RolledOut")
		assert.Equal(t, "hello", f.fresh.Run("cat /etc/greeting"))
		f.Apply(hostLayer("host-first", f.fresh.Name, `files: {/etc/greeting: {content: hello, mode: 0644}}`))
		f.Await("host-first", "Invalid", "write the mode in octal")
		f.Kubectl("delete", "clusterconfig", "host-first")
	})
	f.step("adopted", func(_ *testing.T, f *hostFleet) {
		f.applyExample()
		f.assertEnforced()
	})
	f.step("broken by hand and repaired", func(_ *testing.T, f *hostFleet) { f.breakByHand(f.used) })
	f.step("broken by a bad config and restored", func(_ *testing.T, f *hostFleet) { f.killChrony(f.fresh) })
	f.step("removed", func(t *testing.T, f *hostFleet) {
		f.remove()
		for i, state := range f.states() {
			assert.Empty(t, state.changesSince(began[i]))
		}
	})
}
