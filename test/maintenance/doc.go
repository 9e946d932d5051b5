// Package maintenance tests permits and drains on a real control plane. The tests
// play the agents, the kubelets and the controller of PodDisruptionBudgets.
package maintenance
