// Package liveness tests, with real agents and two replicas, which agents are marked
// lost and what follows from it.
package liveness
