package network

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const (
	isMissing  = "is missing"
	isLeftOver = "is no longer in the config"
)

// comparison finds what a change would do, and changes nothing. It uses the same
// tests as the change, so that the two agree.
type comparison struct {
	*change
	// addresses and peers are keyed by the link's index.
	addresses map[int][]netip.Prefix
	peers     map[int]map[netip.Addr]bool
	found     map[string]handler.Difference
}

// compare returns the differences, sorted. The result is nil only with an error.
func (c *change) compare() ([]handler.Difference, error) {
	d := &comparison{change: c, addresses: map[int][]netip.Prefix{}, found: map[string]handler.Difference{}}
	for _, step := range []func() error{d.observe, d.compareLinks, d.compareRules, d.compareRoutes} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	differences := []handler.Difference{}
	for _, resource := range slices.Sorted(maps.Keys(d.found)) {
		differences = append(differences, d.found[resource])
	}
	return differences, nil
}

// observe lists addresses and peers once for all links.
func (d *comparison) observe() error {
	if len(d.want.links) == 0 {
		return nil
	}
	addresses, err := listAddresses(nil, netlink.FAMILY_ALL)
	for _, address := range addresses {
		d.addresses[address.LinkIndex] = append(d.addresses[address.LinkIndex], toPrefix(address.IPNet))
	}
	if err == nil && len(d.want.linksOf(kindVXLAN)) > 0 {
		d.peers, err = listPeers()
	}
	return err
}

// report sets the difference of a resource. An obstacle is why a change would not correct it.
func (d *comparison) report(resource, message string, obstacle error) {
	if obstacle != nil {
		message += "; it cannot be repaired: " + strings.ReplaceAll(obstacle.Error(), "\n", "; ")
	}
	d.found[resource] = handler.Difference{Resource: resource, Message: message, ReportOnly: obstacle != nil}
}

func (d *comparison) compareRules() error {
	missing, unwanted, err := d.diffRules()
	if err != nil {
		return err
	}
	for _, r := range unwanted {
		d.report(ruleResource(familyOf(r.from), r.priority), isLeftOver, nil)
	}
	for _, r := range missing {
		resource, message := ruleResource(familyOf(r.from), r.priority), isMissing
		if _, replaced := d.found[resource]; replaced {
			message = fmt.Sprintf("should be from %s to %s table %d", r.from, r.to, r.table)
		}
		d.report(resource, message, nil)
	}
	return nil
}

func ruleResource(family, priority int) string {
	switch {
	case priority != 0:
		return fmt.Sprintf("rule:%d", priority)
	case family == netlink.FAMILY_V6:
		return "rule:l3mdev/ipv6"
	}
	return "rule:l3mdev/ipv4"
}

// compareIsolation checks the rule for VRFs, and returns the backstops that the kernel can have.
func (d *comparison) compareIsolation() ([]route, error) {
	all := backstops(d.want)
	if len(all) == 0 {
		return nil, nil
	}
	var routes []route
	for _, family := range families {
		rules, err := listRules(family)
		if err != nil {
			return nil, err
		}
		if len(rules) == 0 {
			continue // The kernel lacks the family.
		}
		switch first := firstRulesOf(rules); {
		case first.own < 0:
			d.report(ruleResource(family, 0), isMissing, first.obstacle())
		case first.misplaced():
			d.report(ruleResource(family, 0), "comes after the rule for the local table", first.obstacle())
		}
		for _, r := range all {
			if key := keyOf(r); familyOf(key.destination) == family {
				routes = append(routes, route{routeKey: key, kind: "unreachable"})
			}
		}
	}
	return routes, nil
}
