// Package maintenance decides which nodes may be drained and rebooted.
//
// It takes values and returns values, and imports only nodestate, render, window
// and the API types.
//
// # Protocol
//
// The budget is in the PermitLedger, and a component's slots are in its
// ComponentRelease. Each is written with a precondition, but no write covers both.
// A permit therefore passes through them in turn:
//
//  1. [Step] adds a permit to the ledger, as Draining. That spends the budget. No
//     agent knows of it, so Step may drop it at any time.
//  2. Once the node is drained, Step offers a grant to each component that needs
//     one. From here on it cannot drop the permit, because some leader may be about
//     to serve it.
//  3. [Answer] copies each offer into the component's release: as served if that very
//     release still gives the node the hash, and otherwise as declined. Replicas
//     serve only what a release has.
//  4. Step sees the answer. It removes a declined grant, and holds a served one until
//     the agent echoes the ID.
//  5. Answer removes the entry from the release once the ledger is done with it.
//
// A rollout takes a slot back by writing the release, and only if the release serves
// the node no permit. So of step 3 and a take-back, the second one sees the first.
//
// Callers must keep two orders of reading. For Step, read the ledger and then bring
// the nodes up to date. For Answer, read the release and then the ledger, from
// kube-apiserver: an offer that was answered and removed cannot then be answered again.
//
// A served permit that the ledger lacks, as after a restore, is added to it again.
package maintenance
