package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

const isolatedVariable = "NODECONFIG_TEST_ISOLATED"

// notIsolated says why the tests could not move into namespaces of their own.
var notIsolated error

// TestMain runs the tests again in a new user and network namespace, where they
// need no privileges and cannot reach the machine's network.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) == "" {
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		notIsolated = again.Start()
		if notIsolated == nil {
			_ = again.Wait()
			os.Exit(again.ProcessState.ExitCode())
		}
	}
	os.Exit(m.Run())
}

// node is a network namespace, held by a thread that runs what it is sent.
type node struct {
	t       testing.TB
	name    string
	thread  int
	work    chan func()
	handler networkHandler
}

func newNode(t testing.TB, name string) *node {
	dir, err := state.Open(t.TempDir(), "network")
	require.NoError(t, err)
	n := &node{t: t, name: name, work: make(chan func())}
	n.start(dir)
	t.Cleanup(func() {
		close(n.work)
		assert.NoError(t, dir.Close())
	})
	go func() {
		// Never unlocked, so the thread and its namespace end with the goroutine.
		runtime.LockOSThread()
		for work := range n.work {
			work()
		}
	}()

	_, noIP := exec.LookPath("ip")
	err = errors.Join(notIsolated, noIP)
	if err == nil {
		err = n.do(func() error {
			n.thread = syscall.Gettid()
			return syscall.Unshare(syscall.CLONE_NEWNET)
		})
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs unprivileged network namespaces and iproute2: %v", err)
	}
	require.NoError(t, err)
	n.sh("ip link set lo up")
	return n
}

// start gives the node a handler that knows only what is on disk.
func (n *node) start(dir *state.Dir) {
	h, err := New(dir, &engine.Owners{})
	require.NoError(n.t, err)
	n.handler = h.(networkHandler)
}

// newPair returns two nodes whose eth0 links are 192.0.2.1 and 192.0.2.2.
func newPair(t *testing.T) (a, b *node) {
	a, b = newNode(t, "a"), newNode(t, "b")
	a.sh(fmt.Sprintf("ip link add eth0 type veth peer name eth0 netns %d", b.thread))
	a.sh("ip addr add 192.0.2.1/24 dev eth0; ip link set eth0 up")
	b.sh("ip addr add 192.0.2.2/24 dev eth0; ip link set eth0 up")
	return a, b
}

func (n *node) do(work func() error) error {
	done := make(chan error)
	n.work <- func() { done <- work() }
	return <-done
}

func (n *node) sh(script string) string {
	n.t.Helper()
	var output []byte
	err := n.do(func() (err error) {
		output, err = exec.Command("sh", "-ec", script).CombinedOutput()
		return err
	})
	require.NoError(n.t, err, "%s\n%s", script, output)
	return string(output)
}

func (n *node) apply(config string) error {
	n.t.Helper()
	return n.request(config, handler.Request{})
}

// restore applies a config as the agent does after a reboot or a failure.
func (n *node) restore(config string) error {
	n.t.Helper()
	return n.request(config, handler.Request{Repair: true, Cause: handler.CauseRollback})
}

// repair applies a config as the agent does when it has found drift.
func (n *node) repair(config string) error {
	n.t.Helper()
	return n.request(config, handler.Request{Cause: handler.CauseDrift})
}

// request expects no drift after a success.
func (n *node) request(config string, request handler.Request) error {
	n.t.Helper()
	request.NodeName, request.Config = n.name, []byte(config)
	err := n.do(func() error {
		_, err := n.handler.Apply(n.t.Context(), request)
		return err
	})
	if err == nil {
		assert.Empty(n.t, n.diff(config), "right after applying %s", config)
	}
	return err
}

func (n *node) diff(config string) (differences []handler.Difference) {
	n.t.Helper()
	require.NoError(n.t, n.do(func() (err error) {
		differences, err = n.handler.Diff(n.t.Context(), handler.Request{NodeName: n.name, Config: []byte(config)})
		return err
	}))
	return differences
}

// assertRefuses expects the config to fail with the text, and to change nothing.
func (n *node) assertRefuses(config, text string) {
	n.t.Helper()
	before := n.snapshot()
	var failure *handler.Failure
	require.ErrorAs(n.t, n.apply(config), &failure, config)
	assert.ErrorContains(n.t, failure, text)
	assert.True(n.t, failure.Untouched)
	assert.Equal(n.t, before, n.snapshot())
}

// reboot returns a node with the same state directory and an empty kernel.
func (n *node) reboot() *node {
	rebooted := newNode(n.t, n.name)
	rebooted.start(n.handler.dir)
	return rebooted
}

func (n *node) remove() {
	require.NoError(n.t, n.do(func() error { return n.handler.Remove(n.t.Context(), handler.Request{}) }))
	assert.Empty(n.t, n.diff(`{}`), "right after the removal")
}

// snapshot is all that the handler can change, without what the kernel varies.
func (n *node) snapshot() string {
	return n.sh(`{
		ip -o link | sed -E 's/^[0-9]+: //; s/<.*>//; s/ (state|qdisc) [A-Za-z]+//g; /^vx/s/ether.*//'
		ip -o addr show scope global | cut -d: -f2- | sed 's/ tentative//'
		ip -o route show table all proto 177 | sed 's/ linkdown//g'
		ip route show table all type unreachable proto kernel
		ip -4 rule | grep -v '^1000:.*l3mdev'
		ip -6 rule | grep -v '^1000:.*l3mdev'
		bridge fdb | grep ^00:00:00:00:00:00 || true
	} | sort`)
}

func (n *node) index(link string) string { return n.sh("ip -o link show " + link + " | cut -d: -f1") }

func (n *node) listen(address string) {
	var listener net.Listener
	require.NoError(n.t, n.do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}))
	n.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, n.name)
			_ = conn.Close()
		}
	}()
}

// call returns the name of the node that answers.
func (n *node) call(address string) (name string, err error) {
	err = n.do(func() error {
		conn, err := net.DialTimeout("tcp", address, 30*time.Second)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		answer, err := io.ReadAll(conn)
		name = string(answer)
		return err
	})
	return name, err
}

// assertReaches tries again while links get their carrier and their neighbours.
func (n *node) assertReaches(address string, other *node) {
	n.t.Helper()
	assert.EventuallyWithT(n.t, func(t *assert.CollectT) {
		name, err := n.call(address)
		require.NoError(t, err)
		assert.Equal(t, other.name, name)
	}, time.Minute, 50*time.Millisecond, "%s calls %s", n.name, address)
}

// attrs returns a link as the kernel has it now.
func (n *node) attrs(name string) netlink.LinkAttrs {
	n.t.Helper()
	var link netlink.Link
	require.NoError(n.t, n.do(func() (err error) {
		link, err = netlink.LinkByName(name)
		return err
	}), name)
	return *link.Attrs()
}

// card is all of a link that the handler must put back.
type card struct {
	up          bool
	mtu, master int
	mac         string
}

func (n *node) cards(names ...string) (cards []card) {
	n.t.Helper()
	for _, name := range names {
		attrs := n.attrs(name)
		cards = append(cards, card{attrs.Flags&net.FlagUp != 0, attrs.MTU, attrs.MasterIndex, attrs.HardwareAddr.String()})
	}
	return cards
}

// addCards adds eth1, which is down, and eth2, which is up with an MTU of 1300.
// Their other ends, wire1 and wire2, are in the namespace of far.
func (n *node) addCards(far *node) {
	n.sh(fmt.Sprintf(`ip link add eth1 type veth peer name wire1 netns %[1]d
		ip link add eth2 mtu 1300 up type veth peer name wire2 netns %[1]d`, far.thread))
	far.sh("ip link set wire1 up; ip link set wire2 up")
}

// workload returns a namespace on a bridge. Each address is followed by its gateway.
func (n *node) workload(name, bridge string, addressesAndGateways ...string) *node {
	w := newNode(n.t, name)
	n.sh(fmt.Sprintf("ip link add %s master %s up type veth peer name eth0 netns %d", name, bridge, w.thread))
	script := "ip link set eth0 up"
	for pair := range slices.Chunk(addressesAndGateways, 2) {
		script += fmt.Sprintf("; ip addr add %s dev eth0 nodad; ip route add default via %s", pair[0], pair[1])
	}
	w.sh(script)
	return w
}

func (n *node) forward() {
	n.sh("cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding")
}

// lookUp returns what "ip route get" says, be it a route or an error.
func (n *node) lookUp(arguments string) string {
	return n.sh("ip route get " + arguments + " 2>&1 || true")
}

// linkEvents returns the links that the kernel announces while work runs.
func (n *node) linkEvents(work func()) (events []netlink.Link) {
	updates, done := make(chan netlink.LinkUpdate, 1000), make(chan struct{})
	defer close(done)
	require.NoError(n.t, n.do(func() error { return netlink.LinkSubscribe(updates, done) }))
	work()
	n.sh("ip link add last type bridge; ip link del last")
	for update := range updates {
		if update.Attrs().Name == "last" {
			return events
		}
		events = append(events, update.Link)
	}
	require.Fail(n.t, "the subscription ended early")
	return nil
}

// lacks asks ip, and not the code under test.
func lacks(t *testing.T, kind linkKind) bool {
	arguments := map[linkKind]string{kindVRF: "type vrf table 1", kindBond: "type bond", kindVLAN: "link veth0 type vlan id 1"}
	output := newNode(t, "probe").sh("ip link add type veth; ip link add name probe " + arguments[kind] + " 2>&1 || true")
	if output != "" {
		require.Regexp(t, "Unknown device type|Operation not supported", output)
	}
	return output != ""
}

func needKernel(t *testing.T, kinds ...linkKind) {
	for _, kind := range kinds {
		if lacks(t, kind) {
			t.Skipf("this kernel lacks the link type %s; make test-nodes runs this test on one that has it", kind)
		}
	}
}
