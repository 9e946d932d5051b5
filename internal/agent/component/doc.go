// Package component decides what the agent does for one component: when to
// apply, check, restore and retry, and what to report. It never waits for
// kube-apiserver.
//
// Of this module it may import the API types, check, cluster, handler, process, state
// and textformat, but no particular handler.
package component
