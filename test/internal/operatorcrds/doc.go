// Package operatorcrds installs the two CRDs of the Prometheus Operator that the
// monitoring overlay needs, so that kube-apiserver validates its objects. It imports
// only the harness.
package operatorcrds
