// Package doctor checks an install. It changes nothing, does not need the aggregated
// server, and skips what the user may not read. Each check has a file.
//
// Of this module it may import the API types, the embedded manifests, nodestate and its
// model, version, and the plugin's cluster, installed and terminal.
package doctor
