package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
)

// ruleMark marks the handler's rules. It is a firewall mark with an empty mask, so
// it matches every packet. The rules' protocol cannot serve: it has to be "kernel",
// or systemd-networkd deletes them whenever it configures a link.
const ruleMark = linkGroup

func isOwnRule(r netlink.Rule) bool { return r.Mark == ruleMark && r.Mask != nil && *r.Mask == 0 }

func ownRule(family, priority int) *netlink.Rule {
	r := netlink.NewRule()
	r.Family, r.Priority, r.Protocol, r.Mark, r.Mask = family, priority, syscall.RTPROT_KERNEL, ruleMark, new(uint32)
	return r
}

// listRules returns nothing if the kernel has no rules for the family.
func listRules(family int) ([]netlink.Rule, error) {
	rules, err := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(family) })
	if err != nil && !lacksFamily(err) {
		return nil, fmt.Errorf("cannot list rules: %w", err)
	}
	return rules, nil
}

func lacksFamily(err error) bool {
	return errors.Is(err, syscall.EAFNOSUPPORT) || errors.Is(err, syscall.EOPNOTSUPP)
}

// diffRules returns the plan's rules that the node lacks, and the handler's rules that the plan lacks.
func (c *change) diffRules() (missing, unwanted []rule, err error) {
	missing, hasVRFs := slices.Clone(c.want.rules), len(c.want.linksOf(kindVRF)) > 0
	for _, family := range families {
		rules, err := listRules(family)
		if err != nil {
			return nil, nil, err
		}
		for _, have := range rules {
			r := rule{priority: have.Priority, table: have.Table, from: selector(have.Src, family), to: selector(have.Dst, family)}
			switch {
			case !isOwnRule(have) || (hasVRFs && isVRFRule(have)):
			case slices.Contains(c.want.rules, r):
				missing = slices.DeleteFunc(missing, func(other rule) bool { return other == r })
			default:
				unwanted = append(unwanted, r)
			}
		}
	}
	return missing, unwanted, nil
}

func (c *change) ensureRules() error {
	missing, unwanted, err := c.diffRules()
	if err != nil {
		return err
	}
	for _, r := range unwanted {
		// The mark alone makes it the handler's, whatever its protocol.
		marked := ownRule(familyOf(r.from), r.priority)
		marked.Protocol = syscall.RTPROT_UNSPEC
		if err := netlink.RuleDel(marked); err != nil && !errors.Is(err, syscall.ENOENT) {
			return fmt.Errorf("cannot delete rule %d: %w", r.priority, err)
		}
	}
	return each(c.mode, missing, func(r rule) error {
		// The family follows from the prefixes.
		want := ownRule(netlink.FAMILY_ALL, r.priority)
		want.Table, want.Src, want.Dst = r.table, toIPNet(r.from), toIPNet(r.to)
		if err := netlink.RuleAdd(want); err != nil {
			return fmt.Errorf("cannot add rule %d: %w", r.priority, err)
		}
		return nil
	})
}

func familyOf(prefix netip.Prefix) int {
	if prefix.Addr().Is6() {
		return netlink.FAMILY_V6
	}
	return netlink.FAMILY_V4
}

func selector(network *net.IPNet, family int) netip.Prefix {
	switch {
	case network != nil:
		return toPrefix(network)
	case family == netlink.FAMILY_V6:
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}
