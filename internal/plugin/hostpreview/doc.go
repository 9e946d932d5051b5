// Package hostpreview renders host components as agents would, with placeholders for
// secrets, and compares the results.
//
// It takes values and returns values. Of this module it may import the API types and
// hostconfig.
package hostpreview
