// Package engine makes a node have a set of resources, as one transaction. It asks
// each resource's Kind to observe and compare, records the original of whatever it is
// about to touch, applies only what differs, and then runs each action once.
//
// It has no undo log. To roll back, apply the earlier set of resources: whatever is
// recorded and not wanted returns to its original. That also works after a crash at
// any point, because the store is written before the node is.
//
// Of this module it may import handler and state.
package engine
