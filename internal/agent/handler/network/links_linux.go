package network

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
)

func (c *change) ensureLinks() error {
	if err := c.removeUnwantedLinks(); err != nil {
		return err
	}
	return c.inOrder(c.releaseBorrowed, c.startLinks, c.finishLinks)
}

func (c *change) startLinks() error {
	return each(c.mode, c.want.links, func(want link) (err error) {
		if c.obstacle(want.name) == nil {
			err = c.ensureLink(want)
		}
		if err != nil {
			// This keeps out the links that need it.
			c.refused[want.name] = err
		}
		return err
	})
}

func (c *change) finishLinks() error {
	usable := slices.DeleteFunc(slices.Clone(c.want.links), func(l link) bool { return c.obstacle(l.name) != nil })
	return each(c.mode, usable, func(want link) error {
		if err := c.finishLink(want); err != nil {
			return fmt.Errorf("link %s: %w", want.name, err)
		}
		return nil
	})
}

// removeUnwantedLinks also removes the links whose fixed attributes have changed.
// Doing that for all before any is created lets two networks swap their VNIs.
func (c *change) removeUnwantedLinks() error {
	var unwanted []string
	for name, have := range c.links {
		if want := c.want.link(name); isOwn(have) && (want == nil || !c.canKeep(have, *want)) {
			unwanted = append(unwanted, name)
		}
	}
	if len(unwanted) == 0 {
		return nil
	}
	// A link that loses its VRF joins the main table, so it must not forward until it has its new one.
	for name, have := range c.links {
		if vrf, ok := c.links.masterOf(name).(*netlink.Vrf); ok && isOwn(have) && slices.Contains(unwanted, vrf.Name) {
			if err := c.links.set(name, upTo(false)); err != nil {
				return err
			}
		}
	}
	for _, name := range unwanted {
		if err := c.links.remove(name); err != nil {
			return err
		}
	}
	// The kernel has released their ports, and deleted the VLAN links on them.
	remaining, err := listLinks()
	if err == nil {
		c.links = remaining
	}
	return err
}

// canKeep compares the attributes that the kernel cannot change on a link in use.
func (c *change) canKeep(have netlink.Link, want link) bool {
	if have.Type() != string(want.kind) {
		return false
	}
	switch have := have.(type) {
	case *netlink.Vrf:
		return int(have.Table) == want.table
	case *netlink.Bond:
		return have.Mode == netlink.StringToBondMode(want.bond.mode)
	case *netlink.Vlan:
		parent := c.links[want.parent]
		return have.VlanId == want.vlanID && parent != nil && have.ParentIndex == parent.Attrs().Index
	case *netlink.Vxlan:
		return have.VxlanId == want.tunnel.vni && have.Port == want.tunnel.port && toAddr(have.SrcAddr) == want.tunnel.local
	}
	return true
}

func (c *change) ensureLink(want link) error {
	if want.kind != kindBorrowed && c.links[want.name] == nil {
		if err := c.links.add(c.newLink(want)); err != nil {
			return err
		}
	}
	if master := c.want.link(want.master); master != nil && master.kind == kindBond && c.links.masterTo(want.master).differs(c.links[want.name]) {
		// A bond accepts only a link that is down, and gives it the bond's MTU.
		if err := c.links.set(want.name, upTo(false), c.links.masterTo(want.master)); err != nil {
			return err
		}
	}
	return c.links.set(want.name, c.settings(want)...)
}

// settings returns, in the order to apply them, the attributes that can change on a
// link that exists. A bridge's MTU is left to finishLink.
func (c *change) settings(want link) []setting {
	var settings []setting
	switch want.kind {
	case kindBorrowed:
		return c.borrowedSettings(want)
	case kindBridge:
		settings = append(settings, macTo(c.mac(want)))
	case kindBond:
		settings = append(settings, mtuTo(want.mtu), macTo(c.mac(want)), bondOptionsTo(want.bond))
	case kindVLAN:
		settings = append(settings, mtuTo(cmp.Or(want.mtu, c.links[want.parent].Attrs().MTU)))
	case kindVXLAN:
		settings = append(settings, mtuTo(want.mtu))
	}
	// Another program may attach a link to its own bridge, unless the config gives the link a master.
	if master := c.links.masterOf(want.name); want.master != "" || (master != nil && isOwn(master)) {
		settings = append(settings, c.links.masterTo(want.master))
	}
	return append(settings, upTo(true))
}

// finishLink does what has to wait until every link has its ports and its master.
func (c *change) finishLink(want link) error {
	switch want.kind {
	case kindVRF, kindBorrowed:
		return nil
	case kindVXLAN:
		return ensurePeers(c.links[want.name], want.tunnel.peers, c.created)
	case kindBridge:
		// The kernel changes a bridge's MTU as ports join.
		if err := c.links.set(want.name, mtuTo(want.mtu)); err != nil {
			return err
		}
	}
	return ensureAddresses(c.links[want.name], want.addresses, c.created)
}

// newLink sets the MAC address in the request that creates the link, because udev
// replaces a random one, and may do so after the handler has set its own.
func (c *change) newLink(want link) netlink.Link {
	attrs := ownAttrs(want.name, c.mac(want))
	switch want.kind {
	case kindVRF:
		return &netlink.Vrf{LinkAttrs: attrs, Table: uint32(want.table)}
	case kindBond:
		bond := netlink.NewLinkBond(attrs)
		bond.Mode = netlink.StringToBondMode(want.bond.mode)
		return bond
	case kindVLAN:
		// It takes its parent's address, which udev leaves alone and the card already accepts.
		attrs.HardwareAddr, attrs.ParentIndex = nil, c.links[want.parent].Attrs().Index
		return &netlink.Vlan{LinkAttrs: attrs, VlanId: want.vlanID}
	case kindVXLAN:
		return &netlink.Vxlan{LinkAttrs: attrs, VxlanId: want.tunnel.vni, Port: want.tunnel.port, SrcAddr: want.tunnel.local.AsSlice(), Learning: true}
	}
	return &netlink.Bridge{LinkAttrs: attrs}
}

// mac is fixed, because otherwise a bridge or a bond uses the address of a port,
// which can be removed, or keeps an anycast address that is no longer in the config.
func (c *change) mac(want link) net.HardwareAddr {
	if want.anycastMAC != nil {
		return want.anycastMAC
	}
	sum := sha256.Sum256([]byte(c.nodeName + "/" + want.name))
	return append(net.HardwareAddr{0x02}, sum[:5]...)
}
