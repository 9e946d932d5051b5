// Package hostconfig turns the config of a host component into the resources that a
// node should have. The agent and the plugin both call it, so a preview cannot differ
// from what a node gets. The server never does.
//
// It takes values and returns values. Of this module it may import only textformat.
package hostconfig
