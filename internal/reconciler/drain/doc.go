// Package drain evicts the Pods of a Node. No call waits for a Pod: the caller comes
// back until nothing is left, so any leader can continue what another began.
//
// Of this module it imports only maintenance and the API types.
package drain
