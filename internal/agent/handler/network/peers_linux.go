package network

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"
)

// floodMAC in a forwarding entry stands for every address that has no entry of its own.
var floodMAC = net.HardwareAddr{0, 0, 0, 0, 0, 0}

// listPeers returns the peers of every link, by its index.
func listPeers() (map[int]map[netip.Addr]bool, error) {
	all, err := dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(0, syscall.AF_BRIDGE) })
	if err != nil {
		return nil, fmt.Errorf("cannot list peers: %w", err)
	}
	peers := map[int]map[netip.Addr]bool{}
	for _, neighbour := range all {
		if !bytes.Equal(neighbour.HardwareAddr, floodMAC) {
			continue
		}
		if peers[neighbour.LinkIndex] == nil {
			peers[neighbour.LinkIndex] = map[netip.Addr]bool{}
		}
		peers[neighbour.LinkIndex][toAddr(neighbour.IP)] = true
	}
	return peers, nil
}

func ensurePeers(vxlan netlink.Link, want []netip.Addr, created entries) error {
	flood := func(peer netip.Addr) *netlink.Neigh {
		return &netlink.Neigh{
			LinkIndex:    vxlan.Attrs().Index,
			Family:       syscall.AF_BRIDGE,
			State:        netlink.NUD_PERMANENT,
			Flags:        netlink.NTF_SELF,
			IP:           peer.AsSlice(),
			HardwareAddr: floodMAC,
		}
	}
	peers, err := listPeers()
	if err != nil {
		return err
	}
	present := peers[vxlan.Attrs().Index]
	for _, peer := range want {
		if !present[peer] {
			if err := netlink.NeighAppend(flood(peer)); err != nil {
				return fmt.Errorf("cannot add peer %s: %w", peer, err)
			}
		}
		delete(present, peer)
	}
	for peer := range present {
		if created.has(vxlan, peer) {
			if err := netlink.NeighDel(flood(peer)); err != nil {
				return fmt.Errorf("cannot delete peer %s: %w", peer, err)
			}
		}
	}
	return nil
}
