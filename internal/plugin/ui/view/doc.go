// Package view turns a copy of the cluster into the data of each view of `kubectl
// nodeconfig ui`. It arranges what the model of nodestate computes for the plugin's
// commands, and leaves only drawing to the browser. web/types.js describes the same
// types for the page.
//
// It takes values and returns values. Of this module it may import the API types,
// nodestate and its model, render, terminal for its wording, and the types of live.
package view
