// Package manifest reads ClusterConfigs, Nodes and Pods from files as kubectl
// does, and computes what kube-apiserver would store if the configs were applied.
// It runs the shipped CRD's defaults and validation itself, so it needs neither a
// cluster nor permission to write to one.
//
// Of this module it may import the API types, the embedded manifests, textformat
// and tolerant.
package manifest
