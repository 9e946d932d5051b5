package realnodes

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
)

const maxNodes = 9

func nodeName(i int) string    { return fmt.Sprint("node-", i) }
func nodeAddress(i int) string { return fmt.Sprint("192.0.2.", 11+i) }
func podNetwork(i int) string  { return fmt.Sprintf("10.244.%d.0/24", i) }
func sshPort(i int) int        { return 2200 + i }

// bringUp starts a cluster in the empty namespaces, and installs nodeconfig.
func (c *Cluster) bringUp() {
	// Compiling would slow the guests, so it comes first.
	image := c.buildCurrentImage()

	progress("Starting the control plane and %d nodes", *nodeCount)
	c.ip("link set lo up", "link add br0 up type bridge", "address add "+APIAddress+"/24 dev br0")
	var hosts strings.Builder
	for i := range *nodeCount {
		c.startGuest(i)
		fmt.Fprintf(&hosts, "Host %s\nPort %d\n", nodeName(i), sshPort(i))
	}
	c.write("ssh_config", hosts.String()+fmt.Sprintf(sshConfig, c.path()))
	c.makeCredentials()
	c.connect()
	c.startControlPlane()

	for _, n := range c.Nodes {
		Eventually(c.t, func(t *assert.CollectT) {
			_, err := n.Try("systemctl is-active containerd")
			assert.NoError(t, err)
		})
	}
	c.importImage(image)
	progress("Joining the nodes")
	for i := range c.Nodes {
		c.join(i)
	}
	for _, n := range c.Nodes {
		n.awaitReady()
	}
	c.Install()
}

// The guest's host key is not checked, because only this namespace can reach it.
const sshConfig = `Host *
HostName 127.0.0.1
User root
IdentityFile "%[1]s/guest/key"
IdentitiesOnly yes
IdentityAgent none
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
BatchMode yes
KexAlgorithms curve25519-sha256
ConnectTimeout 10
ServerAliveInterval 10
ServerAliveCountMax 12
ControlMaster auto
ControlPath "%[1]s/%%n.ssh"
ControlPersist yes
`

func (c *Cluster) ip(commands ...string) {
	for _, command := range commands {
		c.exec("ip", strings.Fields(command)...)
	}
}

func (c *Cluster) startGuest(i int) {
	name := nodeName(i)
	c.ip("tuntap add "+name+" mode tap", "link set "+name+" master br0 up", "route add "+podNetwork(i)+" via "+nodeAddress(i))
	c.exec("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", "guest/disk", c.path(name+".qcow2"))
	c.startProcess(name, "qemu-system-x86_64", "-nodefaults", "-display", "none",
		// Emulation needs no KVM. Vector instructions would be slower than their fallbacks.
		"-accel", "tcg", "-cpu", "qemu64,+rdrand,+popcnt", "-smp", "1", "-m", "3072",
		"-kernel", "guest/kernel", "-initrd", "guest/initrd",
		"-serial", "file:logs/"+name+".console", "-monitor", "unix:"+name+".monitor,server=on,wait=off",
		"-append", "root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet loglevel=5 net.ifnames=0 mitigations=off apparmor=0 audit=0 cryptomgr.notests "+
			"systemd.default_timeout_start_sec=600 systemd.hostname="+name,
		"-drive", "if=none,id=disk,cache=unsafe,file="+name+".qcow2", "-device", "virtio-blk-pci,drive=disk",
		"-netdev", "tap,id=eth0,script=no,downscript=no,ifname="+name, "-device", fmt.Sprintf("virtio-net-pci,netdev=eth0,romfile=,mac=52:54:00:00:00:%02x", 11+i),
		"-netdev", fmt.Sprintf("user,id=mgmt0,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:%d-:22", sshPort(i)),
		"-device", "virtio-net-pci,netdev=mgmt0,romfile=,mac=52:54:00:ff:ff:ff")
}

// CNIConfig is the path of the Pod network's config on a node.
const CNIConfig = "/etc/cni/net.d/10-pods.conflist"

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "ipam": {"type": "host-local", "subnet": %q, "dataDir": "/run/cni-ipam"}}]}`

// join gives a node its addresses and credentials, and starts its kubelet.
func (c *Cluster) join(i int) {
	n := c.Nodes[i]
	network := fmt.Sprintf("[Match]\nName=eth0\n[Network]\nAddress=%s/24\nGateway=%s\nLinkLocalAddressing=no\n", n.Address, APIAddress)
	for other := range c.Nodes {
		if other != i {
			network += fmt.Sprintf("[Route]\nDestination=%s\nGateway=%s\n", podNetwork(other), nodeAddress(other))
		}
	}
	n.WriteFile("/etc/systemd/network/10-eth0.network", network)
	n.WriteFile(CNIConfig, fmt.Sprintf(cniConfig, podNetwork(i)))
	for _, file := range []string{"pki/ca.crt", "bootstrap-kubelet.conf", "kube-proxy.conf"} {
		n.Copy(c.path(file), "/etc/kubernetes/"+file)
	}
	n.Run("networkctl reload; " + importImage + pauseArchive + "; systemctl enable --now --no-block kubelet kube-proxy; sync")
}
