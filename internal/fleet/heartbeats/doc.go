// Package heartbeats carries out what package liveness decides. On every replica it
// takes agents' heartbeats, and answers the leader's questions and roll calls. On the
// leader it also asks them, and marks the agents that are lost.
//
// It imports liveness and the other parts of the fleet, and not the reconciler.
package heartbeats
