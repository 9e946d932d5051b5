// Package records stores and prunes HistoryRecords on the leader, as package history
// decides. It runs beside the reconciler's workers, and never makes them wait.
//
// It imports history, tolerant, the API types and the fleet's Objects.
package records
