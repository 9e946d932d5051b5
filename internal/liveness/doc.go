// Package liveness decides which agents are lost.
//
// An agent's heartbeat goes to any replica, which notes in memory when the next one
// is due. The leader's Monitor takes these steps, each only if the one before leaves
// an agent unaccounted for:
//
//  1. It reads its own replica's notes.
//  2. It asks other replicas about the agents that are overdue. It cannot choose
//     which replica answers, so an answer can clear an agent but never condemn it.
//  3. It stores a Roll of the agents that are long overdue. Every replica reads it,
//     and strikes out those that it has heard.
//  4. The agents that are left on the Roll are lost.
//
// Only the last two steps write, so a fleet with no silent agent writes nothing.
//
// The package has no clients, clocks or goroutines, and imports only the API types.
package liveness
