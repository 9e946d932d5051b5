package network

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// backstopMetric marks a backstop: the unreachable default route that ends every
// lookup in a VRF, which would otherwise go on to the main table. Any other default
// route wins over it. The last three bytes spell "ncf".
const backstopMetric = min(0xff6e6366, math.MaxInt)

// backstops have the protocol "kernel", because systemd-networkd deletes any other
// unreachable route whenever it configures a link.
func backstops(want plan) []netlink.Route {
	var routes []netlink.Route
	for _, vrf := range want.linksOf(kindVRF) {
		for _, family := range families {
			routes = append(routes, netlink.Route{
				Dst:      toIPNet(selector(nil, family)),
				Table:    vrf.table,
				Priority: backstopMetric,
				Type:     syscall.RTN_UNREACHABLE,
				Protocol: syscall.RTPROT_KERNEL,
			})
		}
	}
	return routes
}

func isBackstop(r netlink.Route) bool {
	return r.Priority == backstopMetric && r.Type == syscall.RTN_UNREACHABLE && r.Protocol == syscall.RTPROT_KERNEL
}

// isolateVRFs runs before any link joins a VRF, so that no packet leaves it meanwhile.
// ensureRoutes and ensureRules remove what it adds, after the VRFs are gone.
func (c *change) isolateVRFs() error {
	routes := backstops(c.want)
	if len(routes) == 0 {
		return nil
	}
	for _, r := range routes {
		if err := netlink.RouteAdd(&r); err != nil && !errors.Is(err, syscall.EEXIST) && !lacksFamily(err) {
			return fmt.Errorf("cannot add the unreachable route to %s in table %d: %w", r.Dst, r.Table, err)
		}
	}
	return each(c.mode, families, func(family int) error {
		if err := putVRFRuleFirst(family); err != nil {
			return fmt.Errorf("cannot put the rule for VRFs before the rule for the local table: %w", err)
		}
		return nil
	})
}

func isVRFRule(r netlink.Rule) bool { return isOwnRule(r) && r.Priority == 0 }

func isLocalRule(r netlink.Rule) bool {
	return r.Table == localTable && r.Src == nil && r.Dst == nil && r.Mark == 0 && r.IifName == "" && r.OifName == ""
}

// firstRules are the rules of priority 0 in one family.
type firstRules struct {
	rules []netlink.Rule
	// own and local are the indexes of the rule for VRFs and of the local rule, or -1.
	own, local int
}

func firstRulesOf(all []netlink.Rule) firstRules {
	rules := slices.DeleteFunc(slices.Clone(all), func(r netlink.Rule) bool { return r.Priority != 0 })
	return firstRules{rules, slices.IndexFunc(rules, isVRFRule), slices.IndexFunc(rules, isLocalRule)}
}

// misplaced reports whether the local rule has to move.
func (f firstRules) misplaced() bool { return f.local >= 0 && (f.own < 0 || f.local < f.own) }

func (f firstRules) obstacle() error {
	if f.misplaced() && slices.ContainsFunc(f.rules[f.local:], func(r netlink.Rule) bool { return !isVRFRule(r) && !isLocalRule(r) }) {
		return errors.New("another program has a rule of priority 0, which would then hide the node's addresses; give it a higher number")
	}
	return nil
}

// putVRFRuleFirst makes the kernel look in a VRF's table before the local table.
// Otherwise the node's own addresses are reachable from every VRF, and hide a
// tenant's equal addresses.
//
// Rules of equal priority apply from the oldest, so it adds a rule for VRFs and a
// copy of the local rule at priority 0, and then deletes the original. The node is
// never without a local rule, that stays ahead of all other programs' rules, and
// deleting the rule for VRFs is enough to undo this.
func putVRFRuleFirst(family int) error {
	rules, err := listRules(family)
	if err != nil || len(rules) == 0 {
		return err
	}
	first := firstRulesOf(rules)
	if err := first.obstacle(); err != nil {
		return err
	}
	rules, own, local := first.rules, first.own, first.local

	if own < 0 {
		err := addFirstRule(family, nl.NewRtAttr(unix.FRA_L3MDEV, nl.Uint8Attr(1)),
			nl.NewRtAttr(unix.FRA_FWMARK, nl.Uint32Attr(ruleMark)), nl.NewRtAttr(unix.FRA_FWMASK, nl.Uint32Attr(0)))
		if err != nil {
			return err
		}
		own = len(rules)
	}
	if !first.misplaced() {
		return nil
	}
	if !slices.ContainsFunc(rules[own:], isLocalRule) {
		if err := addFirstRule(family, nl.NewRtAttr(unix.FRA_TABLE, nl.Uint32Attr(localTable))); err != nil {
			return err
		}
	}
	// Each request deletes the oldest rule that matches.
	original := netlink.NewRule()
	original.Family, original.Priority, original.Table = family, 0, localTable
	for _, r := range rules[local:own] {
		if isLocalRule(r) {
			if err := netlink.RuleDel(original); err != nil {
				return err
			}
		}
	}
	return nil
}

// addFirstRule adds a rule of priority 0. Unlike netlink.RuleAdd, it can add a copy
// of a rule, and a rule for VRFs.
func addFirstRule(family int, attributes ...nl.NetlinkRequestData) error {
	return execute(unix.RTM_NEWRULE, unix.NLM_F_CREATE, append([]nl.NetlinkRequestData{
		&nl.RtMsg{RtMsg: unix.RtMsg{Family: uint8(family), Type: unix.FR_ACT_TO_TBL}},
		nl.NewRtAttr(unix.FRA_PRIORITY, nl.Uint32Attr(0)),
		nl.NewRtAttr(unix.FRA_PROTOCOL, nl.Uint8Attr(unix.RTPROT_KERNEL)),
	}, attributes...)...)
}
