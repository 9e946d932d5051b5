package network

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
)

func (d *comparison) compareRoutes() error {
	backstops, err := d.compareIsolation()
	if err != nil {
		return err
	}
	own, unwanted, err := d.ownRoutes()
	if err != nil {
		return err
	}
	for _, have := range unwanted {
		d.report(routeResource(keyOf(have)), isLeftOver, nil)
	}
	report := func(r route, obstacle error) {
		message := isMissing
		if own[r.routeKey] != nil {
			message = "should be " + describeRoute(r)
		}
		d.report(routeResource(r.routeKey), message, obstacle)
	}

	var wrong []route
	for _, r := range slices.Concat(backstops, d.want.routes) {
		want, err := d.newRoute(r)
		if have := own[r.routeKey]; have != nil && err == nil && sameRoute(*have, *want) {
			continue
		}
		if obstacle := d.deviceObstacle(r); obstacle != nil {
			report(r, obstacle)
		} else {
			wrong = append(wrong, r)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	obstacles, err := d.routeObstacles(wrong, own)
	for _, r := range wrong {
		report(r, obstacles[r.routeKey])
	}
	return err
}

// setsUp reports whether a change would leave the link in place and up.
func (d *comparison) setsUp(name string) bool {
	return d.want.link(name) != nil && d.obstacle(name) == nil
}

func (d *comparison) deviceObstacle(r route) error {
	for _, hop := range r.nextHops {
		switch have := d.links[hop.device]; {
		case hop.device == "" || d.setsUp(hop.device):
		case have == nil:
			return fmt.Errorf("there is no link %s", hop.device)
		case !isUp(have):
			return fmt.Errorf("link %s is down", hop.device)
		}
	}
	return nil
}

// routeObstacles finds the routes that the kernel is sure to refuse. It takes a direct
// route in any table to reach a gateway, so that in doubt a repair is tried. This is
// the only part of the comparison of routes that reads those of other programs.
func (d *comparison) routeObstacles(wrong []route, own map[routeKey]*netlink.Route) (map[routeKey]error, error) {
	missing, unreached := map[routeKey]bool{}, map[netip.Addr]bool{}
	for _, r := range wrong {
		missing[r.routeKey] = own[r.routeKey] == nil
		for _, hop := range r.nextHops {
			if hop.gateway.IsValid() && !hop.gateway.IsLinkLocalUnicast() {
				unreached[hop.gateway] = true
			}
		}
	}
	reach := func(network netip.Prefix) {
		for gateway := range unreached {
			if network.Contains(gateway) {
				delete(unreached, gateway)
			}
		}
	}
	for _, network := range d.networksAfterChange(wrong) {
		reach(network)
	}
	taken, err := listRoutes(func(r netlink.Route) bool {
		if isDirect(r) {
			reach(toPrefix(r.Dst))
		}
		return r.Tos == 0 && missing[keyOf(r)]
	})

	obstacles := map[routeKey]error{}
	for _, r := range wrong {
		for _, hop := range r.nextHops {
			if unreached[hop.gateway] {
				obstacles[r.routeKey] = unreachableGateway(hop.gateway.String())
			}
		}
	}
	for _, r := range taken {
		obstacles[keyOf(r)] = errRouteTaken
	}
	return obstacles, err
}

// networksAfterChange returns the networks that a change would connect the node to.
func (d *comparison) networksAfterChange(added []route) []netip.Prefix {
	var networks []netip.Prefix
	for _, want := range d.want.links {
		if !d.setsUp(want.name) {
			continue
		}
		networks = append(networks, want.addresses...)
		if have := d.links[want.name]; have != nil {
			networks = append(networks, d.addresses[have.Attrs().Index]...)
		}
	}
	for _, r := range added {
		if slices.ContainsFunc(r.nextHops, func(hop nextHop) bool { return !hop.gateway.IsValid() }) {
			networks = append(networks, r.destination)
		}
	}
	return networks
}

func isDirect(r netlink.Route) bool {
	return (r.Type == syscall.RTN_UNICAST || r.Type == syscall.RTN_LOCAL) &&
		slices.ContainsFunc(paths(r), func(path *netlink.NexthopInfo) bool { return path.Gw == nil })
}

// routeResource leaves out the default table and metric.
func routeResource(key routeKey) string {
	resource, defaultMetric := "route:"+key.destination.String(), 0
	if key.destination.Addr().Is6() {
		defaultMetric = defaultIPv6Metric
	}
	if key.table != mainTable {
		resource += fmt.Sprintf(",table=%d", key.table)
	}
	if key.metric != defaultMetric {
		resource += fmt.Sprintf(",metric=%d", key.metric)
	}
	return resource
}

func describeRoute(r route) string {
	if r.kind != unicast {
		return "of type " + r.kind
	}
	var hops []string
	for _, hop := range r.nextHops {
		var words []string
		if hop.gateway.IsValid() {
			words = append(words, "via "+hop.gateway.String())
		}
		if hop.device != "" {
			words = append(words, "on "+hop.device)
		}
		if len(r.nextHops) > 1 {
			words = append(words, fmt.Sprintf("with weight %d", hop.weight))
		}
		hops = append(hops, strings.Join(words, " "))
	}
	return strings.Join(hops, " and ")
}
