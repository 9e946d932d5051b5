// Package network provides the handler that creates bridges, VXLAN and VLAN links,
// bonds, VRFs, addresses, routes and rules through netlink. It changes only what
// differs from the config, and removes only what it created. To recognize those, it
// marks its links, routes and rules in the kernel, and it lists its addresses and
// peers in the engine's store. It also records there the state of each existing
// link that it uses, so that it can put the link back.
//
// To the engine the whole network is one resource with parts, because a change of
// one link makes the kernel drop other links, addresses and routes.
//
// Of this module it may import engine, handler and state.
package network
