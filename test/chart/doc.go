// Package chart tests the Helm chart with Helm 3 and 4: that it equals the kustomize
// manifests, what its values do, and a release's life on a real control plane.
package chart
