// Package live keeps a copy of what the user may read of a cluster, from watches.
// For each resource it also knows how much of it is readable, and whether the copy
// is current.
//
// Of this module it may import the API types, their clients, the model of
// nodestate and the plugin's package cluster.
package live
