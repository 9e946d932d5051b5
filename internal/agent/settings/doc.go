// Package settings reads the agent's file: the components of a node, each with
// a handler and checks. The result has its defaults and is valid.
//
// Of this module it may import only the API types and textformat.
package settings
