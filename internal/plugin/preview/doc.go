// Package preview computes what a commit would do to the fleet, with the
// server's own release check and rendering, and prints it.
//
// It takes values and returns values. Of this module it may import the API
// types, render, rollout, hostpreview, terminal and the model of nodestate.
package preview
