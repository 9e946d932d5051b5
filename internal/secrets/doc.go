// Package secrets reads the Secrets that configs name, and keeps their pins.
//
// A pin is an immutable copy of one value under a random ID. Revisions and
// NodeConfigs hold only that ID, so a node can get the old value again after a
// rollback, and nothing outside the namespace lets anyone test a guess. Store is the
// leader's view of the namespace, and Reader fetches a value for a node.
//
// The package imports the API types and a client for Secrets. None of its errors
// quotes a value.
package secrets
