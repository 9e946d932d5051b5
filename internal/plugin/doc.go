// Package plugin is the command line of kubectl-nodeconfig. It parses flags and
// does the I/O. The packages below it read files, load the cluster's objects,
// predict changes and print.
//
// Of this module it may import those packages, the API types, hostconfig, tolerant
// and the model of nodestate.
package plugin
