package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
)

var errNoSuchLinkType = errors.New("this kernel lacks the link type")

// checkLinkTypes may load modules.
func checkLinkTypes(want plan) error {
	for _, kind := range []linkKind{kindVRF, kindBridge, kindBond, kindVLAN, kindVXLAN} {
		if wanted := want.linksOf(kind); len(wanted) > 0 && !kernelHas(kind) {
			return fmt.Errorf("cannot add link %s: %w %s; load its module, or keep this config off the node", wanted[0].name, errNoSuchLinkType, kind)
		}
	}
	return nil
}

// check reads the node's links and fills c.refused. It changes nothing.
func (c *change) check() (err error) {
	if c.links, err = listLinks(); err != nil {
		return err
	}
	c.refused = map[string]error{}
	for _, want := range c.want.links {
		refusal := c.checkCollision(want)
		switch {
		case refusal != nil && !c.drift:
			return refusal
		case refusal != nil:
		case want.kind == kindBorrowed:
			refusal = c.checkBorrowed(want)
		case want.kind == kindVLAN:
			refusal = errors.Join(c.checkVLAN(want), c.checkMaster(want))
		case want.kind == kindBond:
			refusal = c.checkMaster(want)
		case want.kind == kindVXLAN && c.drift:
			refusal = c.checkVNI(want)
		}
		if refusal != nil {
			c.refused[want.name] = refusal
		}
	}
	return nil
}

// obstacle returns the refusal of a link, or of one that it needs.
func (c *change) obstacle(name string) error {
	want := c.want.link(name)
	if want == nil {
		return nil
	}
	return cmp.Or(c.refused[name], c.obstacle(want.master), c.obstacle(want.parent))
}

// checkCollision looks for another program's link with the same name or table.
func (c *change) checkCollision(want link) error {
	switch have := c.links[want.name]; {
	case want.kind != kindBorrowed && have != nil && !isOwn(have):
		return fmt.Errorf("link %s exists, and the agent did not make it; delete it, or hand it over with: ip link set %[1]s group %d", want.name, linkGroup)
	case want.kind == kindVRF:
		return c.checkTable(want)
	}
	return nil
}

// checkVNI predicts that the kernel refuses a second tunnel with the same VNI.
func (c *change) checkVNI(want link) error {
	for name, other := range c.links {
		vxlan, ok := other.(*netlink.Vxlan)
		if !ok || isOwn(vxlan) || vxlan.VxlanId != want.tunnel.vni || vxlan.Port != want.tunnel.port {
			continue
		}
		ipv6 := toAddr(vxlan.SrcAddr).Is6() || toAddr(vxlan.Group).Is6()
		if c.links[want.name] == nil && ipv6 == want.tunnel.local.Is6() {
			return fmt.Errorf("link %s has VNI %d, and the agent did not make it; delete it, or choose another VNI", name, want.tunnel.vni)
		}
	}
	return nil
}

func (c *change) refusals() error {
	var all []error
	for _, name := range slices.Sorted(maps.Keys(c.refused)) {
		all = append(all, c.refused[name])
	}
	return errors.Join(all[:min(len(all), maxProblems)]...)
}

// kernelHas asks for a link with an invalid MAC address. The kernel loads the
// module if it can, and then refuses either the type or the address.
func kernelHas(kind linkKind) bool {
	probe := &netlink.GenericLink{LinkAttrs: ownAttrs("ncfg-probe", make(net.HardwareAddr, 6)), LinkType: string(kind)}
	return !errors.Is(netlink.LinkAdd(probe), syscall.EOPNOTSUPP)
}

// checkTable refuses to give a new VRF the table of another program's.
func (c *change) checkTable(want link) error {
	if have := c.links[want.name]; have != nil && c.canKeep(have, want) {
		return nil
	}
	for name, other := range c.links {
		if vrf, ok := other.(*netlink.Vrf); ok && !isOwn(vrf) && int(vrf.Table) == want.table {
			return fmt.Errorf("VRF %s cannot have table %d: VRF %s has it, and the agent did not make that; choose another table", want.name, want.table, name)
		}
	}
	return nil
}

// checkMaster refuses to take a link out of a bridge, bond or VRF of another program.
func (c *change) checkMaster(want link) error {
	if master := c.links.masterOf(want.name); want.master != "" && master != nil && !isOwn(master) {
		return fmt.Errorf("link %s cannot join %s: it belongs to %s, which the agent did not make; release it, or choose another link", want.name, want.master, master.Attrs().Name)
	}
	return nil
}

func (c *change) checkBorrowed(want link) error {
	have, master := c.links[want.name], c.links.masterOf(want.name)
	switch {
	case have == nil || isOwn(have):
		return fmt.Errorf("there is no link %s; name one that the node has, or add it under /bonds or /vlans", want.name)
	case want.master == "":
		return nil
	case master == nil:
	case !isOwn(master):
		return c.checkMaster(want)
	case master.Attrs().Name == want.master || c.borrowed[want.name].wasPort():
		return nil
	default:
		return fmt.Errorf("link %s cannot join %s: another program has attached it to %s; release it, or choose another link", want.name, want.master, master.Attrs().Name)
	}
	use, err := c.links.foreignUse(have)
	if use != "" {
		return fmt.Errorf("link %s cannot join %s: it has %s, which would stop working; remove that, or choose another link", want.name, want.master, use)
	}
	return err
}

func (c *change) checkVLAN(want link) error {
	parent := c.want.link(want.parent)
	if parent.kind != kindBorrowed {
		return nil
	}
	if c.refused[parent.name] != nil {
		return fmt.Errorf("VLAN link %s needs link %s", want.name, parent.name)
	}
	have := c.links[parent.name].Attrs()
	if master := c.links.masterOf(parent.name); master != nil && !isOwn(master) && master.Type() != string(kindVRF) {
		return fmt.Errorf("VLAN link %s would take traffic from %s, to which %s belongs; make %[2]s the parent", want.name, master.Attrs().Name, parent.name)
	}
	for name, other := range c.links {
		if vlan, ok := other.(*netlink.Vlan); ok && !isOwn(vlan) && isOn(vlan, have.Index) && vlan.VlanId == want.vlanID && vlan.VlanProtocol == netlink.VLAN_PROTOCOL_8021Q {
			return fmt.Errorf("link %s is VLAN %d on %s already, and the agent did not make it; use it in place of %s, or delete it", name, want.vlanID, parent.name, want.name)
		}
	}
	if mtu := max(parent.mtu, c.originalMTU(parent.name)); want.mtu > mtu {
		return fmt.Errorf("VLAN link %s needs an MTU of %d, and its parent %s has %d; lower the first, or raise the second on the node", want.name, want.mtu, parent.name, mtu)
	}
	return nil
}

// foreignUse describes something of another program that depends on the link. It
// is empty if there is nothing.
func (l links) foreignUse(link netlink.Link) (string, error) {
	index := link.Attrs().Index
	addresses, err := listAddresses(link, netlink.FAMILY_ALL)
	if err != nil {
		return "", err
	}
	for _, address := range addresses {
		// The kernel gives every link an IPv6 link-local address.
		if prefix := toPrefix(address.IPNet); prefix.Addr().Is4() || !prefix.Addr().IsLinkLocalUnicast() {
			return "the address " + prefix.String(), nil
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if !isOwn(l[name]) && isOn(l[name], index) {
			return "the link " + name + " on it", nil
		}
	}
	routes, err := listRoutes(func(r netlink.Route) bool { return isForeignRoute(r) && goesThrough(r, index) })
	if len(routes) > 0 {
		return "the route to " + toPrefix(routes[0].Dst).String(), nil
	}
	return "", err
}

// isOn reports whether a link, such as a VLAN or macvlan link, is stacked on the
// link with the index. The kernel uses the same field for the other end of a pair.
func isOn(link netlink.Link, index int) bool {
	return link.Attrs().ParentIndex == index && link.Attrs().NetNsID < 0 && link.Type() != "veth" && link.Type() != "netkit"
}
