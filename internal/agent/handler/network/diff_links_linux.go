package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

func (d *comparison) compareLinks() error {
	for name, have := range d.links {
		if isOwn(have) && d.want.link(name) == nil {
			d.report("link:"+name, isLeftOver, nil)
		}
	}
	for _, want := range d.want.links {
		d.compareLink(want)
	}
	for _, name := range d.releasable() {
		if d.want.link(name) != nil {
			continue
		}
		settings := d.releaseSettings(name)
		down, err := d.shouldGoDown(name)
		if err != nil {
			return err
		}
		if down {
			settings = append(settings, upTo(false))
		}
		if text := mismatches(d.links[name], settings); text != "" {
			d.report("link:"+name, isLeftOver+"; "+text, nil)
		}
	}
	return nil
}

// compareLink lists no addresses or peers for a link that has to be created.
func (d *comparison) compareLink(want link) {
	have, obstacle, message := d.links[want.name], d.obstacle(want.name), ""
	switch borrowed := want.kind == kindBorrowed; {
	case have == nil || (borrowed && isOwn(have)):
		message = isMissing
	case !borrowed && !isOwn(have):
		message = "is not the agent's"
	case !borrowed && !d.canKeep(have, want):
		message = "should be " + describeLink(want)
	default:
		settings := d.settings(want)
		if want.kind == kindBridge {
			settings = append(settings, mtuTo(want.mtu))
		}
		message = mismatches(have, settings)
		switch want.kind {
		case kindBridge, kindBond, kindVLAN:
			d.compareAddresses(have, want.addresses, obstacle)
		case kindVXLAN:
			d.comparePeers(have, want.tunnel.peers, obstacle)
		}
	}
	if message != "" {
		d.report("link:"+want.name, message, obstacle)
	}
}

func mismatches(have netlink.Link, settings []setting) string {
	var all []string
	for _, s := range settings {
		if s.differs(have) {
			all = append(all, fmt.Sprintf("%s: %s, should be %s", s.what, cmp.Or(s.have(have), "none"), cmp.Or(s.want, "none")))
		}
	}
	return strings.Join(all, "; ")
}

// describeLink names the attributes that canKeep compares.
func describeLink(want link) string {
	switch want.kind {
	case kindVRF:
		return fmt.Sprintf("a VRF with table %d", want.table)
	case kindBond:
		return "a bond in mode " + want.bond.mode
	case kindVLAN:
		return fmt.Sprintf("VLAN %d on %s", want.vlanID, want.parent)
	case kindVXLAN:
		return fmt.Sprintf("a VXLAN link with VNI %d, port %d and the config's vtep.address", want.tunnel.vni, want.tunnel.port)
	}
	return "a bridge"
}

// compareAddresses ignores flags, such as tentative, which the kernel changes by itself.
func (d *comparison) compareAddresses(link netlink.Link, want []netip.Prefix, obstacle error) {
	resource := func(prefix netip.Prefix) string { return fmt.Sprintf("address:%s/%s", link.Attrs().Name, prefix) }
	have := d.addresses[link.Attrs().Index]
	doomed := doomedAddresses(link, have, want, d.created)
	for _, prefix := range doomed {
		if !slices.Contains(want, prefix) {
			d.report(resource(prefix), isLeftOver, obstacle)
			continue
		}
		source := want[slices.IndexFunc(want, func(p netip.Prefix) bool { return p.Masked() == prefix.Masked() })]
		d.report(resource(source), "is not the first of the config's addresses in its subnet, so it is not the source of traffic", obstacle)
	}
	for _, prefix := range want {
		if slices.Contains(have, prefix) {
			continue
		}
		// In IPv6 a link has an address only once, whatever the prefix length.
		twin := slices.IndexFunc(have, func(p netip.Prefix) bool {
			return p.Addr().Is6() && p.Addr() == prefix.Addr() && !slices.Contains(doomed, p)
		})
		var taken error
		if twin >= 0 {
			taken = fmt.Errorf("the link has it as %s; delete that", have[twin])
		}
		d.report(resource(prefix), isMissing, cmp.Or(obstacle, taken))
	}
}

func (d *comparison) comparePeers(vxlan netlink.Link, want []netip.Addr, obstacle error) {
	resource := func(peer netip.Addr) string { return fmt.Sprintf("peer:%s/%s", vxlan.Attrs().Name, peer) }
	present := d.peers[vxlan.Attrs().Index]
	for _, peer := range want {
		if !present[peer] {
			d.report(resource(peer), isMissing, obstacle)
		}
		delete(present, peer)
	}
	for peer := range present {
		if d.created.has(vxlan, peer) {
			d.report(resource(peer), isLeftOver, obstacle)
		}
	}
}
