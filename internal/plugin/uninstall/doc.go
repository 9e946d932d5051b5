// Package uninstall removes nodeconfig from a cluster, and leaves the nodes as they are.
//
// It keeps no state. A plan is whatever the cluster still has, so a run that was
// interrupted is finished by the next one.
//
// Of this module it may import the API types, cordon, maintenance, the model of nodestate,
// and the plugin's cluster, installed and terminal.
package uninstall
