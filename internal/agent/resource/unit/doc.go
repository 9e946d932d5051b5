// Package unit has the kinds of resource for systemd units, and the actions on them.
// Being enabled and running are two kinds, so that a config can state either alone.
//
// Of this module it may import engine.
package unit
