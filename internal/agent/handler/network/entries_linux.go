package network

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
)

// entries lists, sorted, the addresses and peers that the handler has put on its
// links. The kernel cannot mark them, and others, such as an EVPN daemon, add
// their own to the same links.
type entries []string

func entry(link string, value fmt.Stringer) string { return link + " " + value.String() }

func entriesOf(want plan) entries {
	var all entries
	for _, l := range want.links {
		for _, address := range l.addresses {
			all = append(all, entry(l.name, address))
		}
		for _, peer := range l.tunnel.peers {
			all = append(all, entry(l.name, peer))
		}
	}
	return all.with(nil)
}

func (e entries) with(more entries) entries {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(e, more))))
}

func (e entries) has(link netlink.Link, value fmt.Stringer) bool {
	_, found := slices.BinarySearch(e, entry(link.Attrs().Name, value))
	return found
}
