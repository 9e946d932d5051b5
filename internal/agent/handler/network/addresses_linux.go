package network

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

func listAddresses(link netlink.Link, family int) ([]netlink.Addr, error) {
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, family) })
	if err != nil {
		return nil, fmt.Errorf("cannot list addresses: %w", err)
	}
	return addresses, nil
}

// ensureAddresses leaves the addresses and routes of other programs in place.
func ensureAddresses(link netlink.Link, want []netip.Prefix, created entries) error {
	// Additions go first, because the kernel drops a link's routes with its last IPv4 address.
	if err := addAddresses(link, want); err != nil {
		return err
	}
	have, err := listAddresses(link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	doomed := doomedAddresses(link, prefixesOf(have), want, created)
	if len(doomed) == 0 {
		return nil
	}

	atRisk, err := routesThatNeed(link, doomed)
	if err != nil {
		return err
	}
	if err := promoteSecondaries(link); err != nil {
		return err
	}
	for _, prefix := range doomed {
		if err := netlink.AddrDel(link, &netlink.Addr{IPNet: toIPNet(prefix)}); err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return fmt.Errorf("cannot delete address %s: %w", prefix, err)
		}
	}
	// This also adds an IPv6 address whose prefix length has changed, which the old one blocked.
	if err := addAddresses(link, want); err != nil {
		return err
	}
	return restoreRoutes(atRisk)
}

func prefixesOf(addresses []netlink.Addr) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, address := range addresses {
		prefixes = append(prefixes, toPrefix(address.IPNet))
	}
	return prefixes
}

// doomedAddresses returns those of the link's addresses that have to be deleted.
func doomedAddresses(link netlink.Link, have, want []netip.Prefix, created entries) []netip.Prefix {
	var doomed []netip.Prefix
	// In IPv4 the oldest address of a subnet is its source address, so the handler's
	// addresses that are older than the wanted source are deleted and added again.
	sourceSeen := map[netip.Prefix]bool{}
	for _, prefix := range have {
		source := slices.IndexFunc(want, func(p netip.Prefix) bool { return p.Masked() == prefix.Masked() })
		switch {
		case !created.has(link, prefix):
		case source >= 0 && want[source] == prefix:
			sourceSeen[prefix.Masked()] = true
		case !slices.Contains(want, prefix) || (prefix.Addr().Is4() && !sourceSeen[prefix.Masked()]):
			doomed = append(doomed, prefix)
		}
	}
	return doomed
}

func addAddresses(link netlink.Link, prefixes []netip.Prefix) error {
	for _, prefix := range prefixes {
		address := &netlink.Addr{IPNet: toIPNet(prefix)}
		if prefix.Addr().Is6() {
			// An anycast gateway is a duplicate on purpose.
			address.Flags = syscall.IFA_F_NODAD
		}
		err := netlink.AddrAdd(link, address)
		if err == nil && prefix.Addr().Is4() {
			// The subnet's first address may be another program's, and go away later.
			err = promoteSecondaries(link)
		}
		if err != nil && !errors.Is(err, syscall.EEXIST) {
			return fmt.Errorf("cannot add address %s: %w", prefix, err)
		}
	}
	return nil
}

// promoteSecondaries stops the kernel from deleting all IPv4 addresses of a subnet
// with the first. It uses netlink because /proc/sys is read-only in most containers.
func promoteSecondaries(link netlink.Link) error {
	const devconfPromoteSecondaries = 20 // IPV4_DEVCONF_PROMOTE_SECONDARIES in linux/ip.h
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(link.Attrs().Index)
	spec := nl.NewRtAttr(unix.IFLA_AF_SPEC, nil)
	spec.AddRtAttr(unix.AF_INET, nil).AddRtAttr(unix.IFLA_INET_CONF, nil).AddRtAttr(devconfPromoteSecondaries, nl.Uint32Attr(1))
	if err := execute(unix.RTM_SETLINK, 0, header, spec); err != nil {
		return fmt.Errorf("cannot set promote_secondaries: %w", err)
	}
	return nil
}

// routesThatNeed returns the routes of other programs that the kernel may delete
// with the link's addresses. It does that only in IPv4.
func routesThatNeed(link netlink.Link, addresses []netip.Prefix) ([]netlink.Route, error) {
	return listRoutes(func(r netlink.Route) bool {
		isSource := func(p netip.Prefix) bool { return p.Addr() == toAddr(r.Src) }
		return r.Family == netlink.FAMILY_V4 && isForeignRoute(r) && (goesThrough(r, link.Attrs().Index) || slices.ContainsFunc(addresses, isSource))
	})
}

// restoreRoutes adds those of the routes that are gone. One whose source address is
// gone loses its source, as in IPv6. One whose gateway is now out of reach is lost.
func restoreRoutes(routes []netlink.Route) error {
	if len(routes) == 0 {
		return nil
	}
	type identity struct {
		routeKey
		protocol  netlink.RouteProtocol
		gateway   netip.Addr
		link, tos int
	}
	identify := func(r netlink.Route) identity {
		return identity{keyOf(r), r.Protocol, toAddr(r.Gw), r.LinkIndex, r.Tos}
	}
	missing := map[identity]bool{}
	for _, r := range routes {
		missing[identify(r)] = true
	}
	remaining, err := listRoutes(func(r netlink.Route) bool { return r.Family == netlink.FAMILY_V4 && missing[identify(r)] })
	if err != nil {
		return err
	}
	for _, r := range remaining {
		delete(missing, identify(r))
	}

	// Narrow scopes go first, because a gateway may be reachable only through one of those.
	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return int(b.Scope) - int(a.Scope) })
	for _, r := range routes {
		if !missing[identify(r)] {
			continue
		}
		// The kernel reports flags, such as linkdown, that it does not accept.
		r.Flags &= unix.RTNH_F_ONLINK
		for _, hop := range r.MultiPath {
			hop.Flags &= unix.RTNH_F_ONLINK
		}
		err := netlink.RouteAppend(&r)
		if errors.Is(err, syscall.EINVAL) && r.Src != nil {
			r.Src = nil
			err = netlink.RouteAppend(&r)
		}
		if err != nil && !errors.Is(err, syscall.EEXIST) && !isUnreachable(err) {
			return fmt.Errorf("cannot put back another program's route to %s: %w", r.Dst, err)
		}
	}
	return nil
}
