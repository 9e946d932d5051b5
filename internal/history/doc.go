// Package history decides what is recorded about the configs that nodes ran, when it
// is written, what is pruned, and what a reader may conclude from it.
//
// A NodeReport holds a node's latest state and a ChangeLog, which Stamp updates with
// every report. The leader's Recorder turns new states into Changes, and batches them
// into HistoryRecords. A change that a crash keeps out of the records is therefore
// either still in the report, or shows in the ChangeLog's count and becomes a gap. A
// Reader joins the records and the report of one node by the same rules.
//
// It takes values and returns values. Times are Unix seconds. Of this module it may
// import only the API types.
package history
