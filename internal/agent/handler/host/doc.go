// Package host provides the handler that manages the files, directories, sysctls,
// kernel modules and systemd units that a config names, within the bounds that the
// agent's file sets.
//
// Of this module it may import hostconfig, engine, the kinds under resource, handler,
// process, settings and state.
package host
