package network

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
)

// linkGroup marks the handler's links; it spells "ncfg". Unlike an alias, a group
// is set by the request that creates the link, so a kill cannot leave a link unmarked.
const linkGroup = 0x6e636667

func isOwn(link netlink.Link) bool { return link.Attrs().Group == linkGroup }

func isUp(link netlink.Link) bool { return link.Attrs().Flags&net.FlagUp != 0 }

func ownAttrs(name string, mac net.HardwareAddr) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.Group, attrs.HardwareAddr = name, linkGroup, mac
	return attrs
}

// links is the kernel's links by name, kept up to date with the changes made here.
type links map[string]netlink.Link

func listLinks() (links, error) {
	all, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("cannot list links: %w", err)
	}
	found := links{}
	for _, link := range all {
		found[link.Attrs().Name] = link
	}
	return found, nil
}

// masterOf returns nil if the link has no master or does not exist.
func (l links) masterOf(name string) netlink.Link {
	if l[name] == nil || l[name].Attrs().MasterIndex == 0 {
		return nil
	}
	for _, other := range l {
		if other.Attrs().Index == l[name].Attrs().MasterIndex {
			return other
		}
	}
	return nil
}

func (l links) add(link netlink.Link) error {
	name := link.Attrs().Name
	switch err := netlink.LinkAdd(link); {
	case errors.Is(err, syscall.EEXIST):
		return fmt.Errorf("cannot add link %s: another link has its name, VNI, VLAN id or table; choose another", name)
	case err != nil:
		return fmt.Errorf("cannot add link %s: %w", name, err)
	}
	return l.refresh(name)
}

func (l links) remove(name string) error {
	if err := netlink.LinkDel(l[name]); err != nil && !errors.Is(err, syscall.ENODEV) {
		return fmt.Errorf("cannot delete link %s: %w", name, err)
	}
	delete(l, name)
	return nil
}

func (l links) refresh(name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("cannot read link %s: %w", name, err)
	}
	l[name] = link
	return nil
}

// setting is the wanted value of one attribute of a link.
type setting struct {
	what string
	// want and the result of have are the same text if they mean the same.
	want  string
	have  func(netlink.Link) string
	apply func(netlink.Link) error
}

func (s setting) differs(link netlink.Link) bool { return s.have(link) != s.want }

// set applies, in order, the settings that differ. It reads the link again each
// time, because one attribute can change with another, or with another link's.
func (l links) set(name string, settings ...setting) error {
	if err := l.refresh(name); err != nil {
		return err
	}
	for _, s := range settings {
		if !s.differs(l[name]) {
			continue
		}
		if err := s.apply(l[name]); err != nil {
			return fmt.Errorf("cannot set the %s of link %s: %w", s.what, name, err)
		}
		if err := l.refresh(name); err != nil {
			return err
		}
	}
	return nil
}

func mtuTo(mtu int) setting {
	return setting{
		what:  "MTU",
		want:  strconv.Itoa(mtu),
		have:  func(link netlink.Link) string { return strconv.Itoa(link.Attrs().MTU) },
		apply: func(link netlink.Link) error { return netlink.LinkSetMTU(link, mtu) },
	}
}

func macTo(mac net.HardwareAddr) setting {
	return setting{
		what:  "MAC address",
		want:  mac.String(),
		have:  func(link netlink.Link) string { return link.Attrs().HardwareAddr.String() },
		apply: func(link netlink.Link) error { return netlink.LinkSetHardwareAddr(link, mac) },
	}
}

// masterTo releases the link if master is empty.
func (l links) masterTo(master string) setting {
	return setting{
		what: "master",
		want: master,
		have: func(link netlink.Link) string {
			if link.Attrs().MasterIndex == 0 {
				return ""
			}
			if current := l.masterOf(link.Attrs().Name); current != nil {
				return current.Attrs().Name
			}
			return "a new link"
		},
		apply: func(link netlink.Link) error {
			if master == "" {
				return netlink.LinkSetNoMaster(link)
			}
			return netlink.LinkSetMaster(link, l[master])
		},
	}
}

// upTo is about the administrative state, and not the carrier.
func upTo(up bool) setting {
	apply := netlink.LinkSetDown
	if up {
		apply = netlink.LinkSetUp
	}
	states := map[bool]string{true: "up", false: "down"}
	return setting{what: "state", want: states[up], have: func(link netlink.Link) string { return states[isUp(link)] }, apply: apply}
}

// bondOptionsTo sets the options that the kernel can change while a bond has ports.
// It may leave the bond down.
func bondOptionsTo(options bondOptions) setting {
	policy, rate := netlink.StringToBondXmitHashPolicy(options.xmitHashPolicy), netlink.StringToBondLacpRate(options.lacpRate)
	rateDiffers := func(link netlink.Link) bool {
		bond, ok := link.(*netlink.Bond)
		return ok && options.mode == lacpMode && bond.LacpRate != rate
	}
	describe := func(bond *netlink.Bond) string {
		text := fmt.Sprintf("miimon %d xmitHashPolicy %s", bond.Miimon, bond.XmitHashPolicy)
		if options.mode == lacpMode {
			text += " lacpRate " + bond.LacpRate.String()
		}
		return text
	}
	return setting{
		what: "bonding options",
		want: describe(&netlink.Bond{Miimon: options.miimon, XmitHashPolicy: policy, LacpRate: rate}),
		have: func(link netlink.Link) string {
			if bond, ok := link.(*netlink.Bond); ok {
				return describe(bond)
			}
			return ""
		},
		apply: func(link netlink.Link) error {
			update := netlink.NewLinkBond(ownAttrs(link.Attrs().Name, nil))
			// With an index too, the kernel would take the name for a rename, which it refuses while the bond is up.
			update.Miimon, update.XmitHashPolicy = options.miimon, policy
			if rateDiffers(link) {
				// The kernel changes the rate only while the bond is down.
				update.LacpRate = rate
				if err := netlink.LinkSetDown(link); err != nil {
					return err
				}
			}
			return netlink.LinkModify(update)
		},
	}
}
