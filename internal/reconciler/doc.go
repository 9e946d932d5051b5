// Package reconciler carries out what package rollout decides. On the elected
// replica it stores revisions and releases, writes the status and Events of
// ClusterConfigs, holds their finalizer, prunes, and lifts the startup taint.
//
// It reads the fleet through its own View interface, and imports rollout, render,
// history, tolerant, the types of fleet's parts, and the clients.
package reconciler
