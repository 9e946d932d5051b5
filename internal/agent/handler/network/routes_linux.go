package network

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
)

// routeProtocol marks the handler's routes. Neither the kernel nor a common
// routing daemon uses this number.
const routeProtocol = 177

var families = []int{netlink.FAMILY_V4, netlink.FAMILY_V6}

var routeTypes = map[string]int{
	unicast:       syscall.RTN_UNICAST,
	"blackhole":   syscall.RTN_BLACKHOLE,
	"unreachable": syscall.RTN_UNREACHABLE,
	"prohibit":    syscall.RTN_PROHIBIT,
}

var errRouteTaken = errors.New("the node has one with the same metric that the agent did not make; delete it, or choose another metric")

// ownRoutes returns the handler's routes on the node, divided by whether the plan has their keys.
func (c *change) ownRoutes() (kept map[routeKey]*netlink.Route, unwanted []netlink.Route, err error) {
	listed, err := listOwnRoutes()
	if err != nil {
		return nil, nil, err
	}
	wanted := map[routeKey]bool{}
	for _, r := range c.want.routes {
		wanted[r.routeKey] = true
	}
	for _, r := range backstops(c.want) {
		wanted[keyOf(r)] = true
	}
	kept = map[routeKey]*netlink.Route{}
	for _, have := range listed {
		if wanted[keyOf(have)] {
			kept[keyOf(have)] = &have
		} else {
			unwanted = append(unwanted, have)
		}
	}
	return kept, unwanted, nil
}

func (c *change) ensureRoutes() error {
	own, unwanted, err := c.ownRoutes()
	if err != nil {
		return err
	}
	// Deletions go first: one of these may be what makes a gateway unreachable.
	for _, have := range unwanted {
		// With no next hop, the request deletes every path of the route.
		all := netlink.Route{Dst: have.Dst, Table: have.Table, Priority: have.Priority, Protocol: have.Protocol, Scope: have.Scope, Type: have.Type}
		if err := netlink.RouteDel(&all); err != nil && !errors.Is(err, syscall.ESRCH) {
			return fmt.Errorf("cannot delete the route to %s: %w", have.Dst, err)
		}
	}
	// One route that fails does not keep the others out, which matters after a reboot.
	var problems []error
	for _, r := range c.want.routes {
		if err := c.ensureRoute(r, own[r.routeKey]); err != nil && len(problems) < maxProblems {
			problems = append(problems, fmt.Errorf("cannot add the route to %s: %w", r.destination, err))
		}
	}
	return errors.Join(problems...)
}

// ensureRoute adds the route if have is nil, and otherwise replaces have if it differs.
func (c *change) ensureRoute(r route, have *netlink.Route) error {
	want, err := c.newRoute(r)
	switch {
	case err != nil:
	case have == nil:
		err = netlink.RouteAdd(want)
	case !sameRoute(*have, *want):
		err = netlink.RouteReplace(want)
	}
	switch {
	case errors.Is(err, syscall.EEXIST):
		return errRouteTaken
	case isUnreachable(err):
		var gateways []string
		for _, hop := range r.nextHops {
			if hop.gateway.IsValid() {
				gateways = append(gateways, hop.gateway.String())
			}
		}
		return unreachableGateway(strings.Join(gateways, " or "))
	}
	return err
}

func unreachableGateway(gateway string) error {
	return fmt.Errorf("gateway %s is on none of the node's networks; choose one that is", gateway)
}

func sameRoute(have, want netlink.Route) bool {
	return have.Type == want.Type && samePaths(paths(have), paths(want))
}

func (c *change) newRoute(r route) (*netlink.Route, error) {
	result := &netlink.Route{Dst: toIPNet(r.destination), Table: r.table, Priority: r.metric, Type: routeTypes[r.kind], Protocol: routeProtocol}
	for _, hop := range r.nextHops {
		path := &netlink.NexthopInfo{Gw: hop.gateway.AsSlice(), Hops: hop.weight - 1}
		if hop.device != "" {
			if c.links[hop.device] == nil {
				return nil, fmt.Errorf("there is no link %s; name one that exists, or a link of this config", hop.device)
			}
			path.LinkIndex = c.links[hop.device].Attrs().Index
		}
		result.MultiPath = append(result.MultiPath, path)
	}
	// The kernel lists a single path as the route's own gateway and device.
	if len(result.MultiPath) == 1 {
		only := result.MultiPath[0]
		result.Gw, result.LinkIndex, result.MultiPath = only.Gw, only.LinkIndex, nil
		if only.Gw == nil {
			result.Scope = netlink.SCOPE_LINK
		}
	}
	return result, nil
}

func paths(r netlink.Route) []*netlink.NexthopInfo {
	if len(r.MultiPath) > 0 {
		return r.MultiPath
	}
	return []*netlink.NexthopInfo{{Gw: r.Gw, LinkIndex: r.LinkIndex}}
}

// samePaths ignores the order, and the link that the kernel chose for a path that names none.
func samePaths(have, want []*netlink.NexthopInfo) bool {
	for _, w := range want {
		if !slices.ContainsFunc(have, func(h *netlink.NexthopInfo) bool {
			return h.Gw.Equal(w.Gw) && h.Hops == w.Hops && (w.LinkIndex == 0 || h.LinkIndex == w.LinkIndex)
		}) {
			return false
		}
	}
	return len(have) == len(want)
}

// listOwnRoutes lets the kernel skip the routes of other programs.
func listOwnRoutes() ([]netlink.Route, error) {
	socket, err := netlink.NewHandle(syscall.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("cannot list routes: %w", err)
	}
	defer socket.Close()
	_ = socket.SetSocketTimeout(netlink.GetSocketTimeout()) // It fails only for a timeout near 0.
	// Before Linux 4.20 this fails, and the kernel then ignores the filters.
	_ = socket.SetStrictCheck(true)

	routes, err := filterRoutes(socket, netlink.Route{Protocol: routeProtocol}, func(r netlink.Route) bool { return r.Protocol == routeProtocol })
	if err != nil {
		return nil, err
	}
	unreachable, err := filterRoutes(socket, netlink.Route{Protocol: syscall.RTPROT_KERNEL, Type: syscall.RTN_UNREACHABLE}, isBackstop)
	return append(routes, unreachable...), err
}

// listRoutes reads every route of every table. It holds only the routes that match,
// because a routing daemon may have a million.
func listRoutes(match func(netlink.Route) bool) ([]netlink.Route, error) {
	return filterRoutes(&netlink.Handle{}, netlink.Route{}, match)
}

func filterRoutes(socket *netlink.Handle, filter netlink.Route, match func(netlink.Route) bool) ([]netlink.Route, error) {
	var all []netlink.Route
	for _, family := range families {
		routes, err := dump(func() (found []netlink.Route, err error) {
			// Filtering on no table in particular lists them all.
			err = socket.RouteListFilteredIter(family, &filter, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
				if match(r) {
					found = append(found, r)
				}
				return true
			})
			return found, err
		})
		if err != nil {
			return nil, fmt.Errorf("cannot list routes: %w", err)
		}
		all = append(all, routes...)
	}
	return all, nil
}

func keyOf(r netlink.Route) routeKey { return routeKey{toPrefix(r.Dst), r.Table, r.Priority} }

func isForeignRoute(r netlink.Route) bool {
	return r.Protocol != routeProtocol && r.Protocol != syscall.RTPROT_KERNEL
}

func goesThrough(r netlink.Route, linkIndex int) bool {
	return slices.ContainsFunc(paths(r), func(path *netlink.NexthopInfo) bool { return path.LinkIndex == linkIndex })
}

func isUnreachable(err error) bool {
	return errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTUNREACH)
}
