// Package drain cordons Nodes and evicts their Pods. No call waits for a Pod: the
// caller comes back until nothing is left. All state is on the Node, so any leader
// can continue or undo what another began.
//
// Of this module it imports only maintenance and the API types.
package drain
