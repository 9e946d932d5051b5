// Package model computes what users are shown about the cluster: a summary of the
// fleet, its drift, the explanation of one node and its past, and the progress and
// history of a config. The JSON forms of the results are the plugin's output, so their keys must
// not change.
//
// It takes values and returns values: it sends no request and prints nothing. Of
// this module it may import the API types, history, nodestate, render, rollout, and
// tolerant for DecodeError.
package model
