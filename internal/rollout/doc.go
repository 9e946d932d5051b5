// Package rollout decides which revisions each node gets, and when.
//
// A Release answers the first question for the server. Planner.Step answers the
// second for the reconciler: it maps the current release, configs and nodes to
// the next release and to each config's status. Everything that a decision needs
// is in its input, so a new leader carries on where the old one stopped.
//
// A step has these phases: adopt copies the policy, observe closes slots, admit
// turns edits into rollouts, take back frees the slots that would wait long for a
// permit, advance moves the rollouts that no gate stops, start gives slots to nodes
// that change outside a rollout, and describe writes the statuses. Each takes a
// plan, and those that change it return a new one.
//
// The package takes values and returns values. It imports render, nodestate, window,
// maintenance and the API types, and uses no clients, clocks or goroutines.
package rollout
