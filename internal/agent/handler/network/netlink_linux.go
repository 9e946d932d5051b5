package network

import (
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
)

// dump repeats a listing if the kernel reports that a concurrent change interrupted it.
func dump[T any](list func() ([]T, error)) ([]T, error) {
	const tries = 10
	for try := 1; ; try++ {
		items, err := list()
		if !errors.Is(err, netlink.ErrDumpInterrupted) || try == tries {
			return items, err
		}
	}
}

func toAddr(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func toPrefix(network *net.IPNet) netip.Prefix {
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(toAddr(network.IP), bits)
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// execute sends a request that the netlink package has no function for.
func execute(kind, flags int, parts ...nl.NetlinkRequestData) error {
	request := nl.NewNetlinkRequest(kind, flags|syscall.NLM_F_ACK)
	request.Data = parts
	_, err := request.Execute(syscall.NETLINK_ROUTE, 0)
	return err
}
