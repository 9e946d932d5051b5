// Package state keeps what the agent must remember on the node: one directory for
// each component, with files that carry a format version and a checksum. Every
// later version of the agent must be able to read what this one writes.
//
// Of this module it may import only atomicfile and the API types.
package state
