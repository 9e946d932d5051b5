// Package sandbox runs nodeconfig on a real control plane on loopback, for
// `make run`, the end-to-end tests and the benchmark:
//
//	clients -> kube-apiserver -> balancer -> nodeconfig-apiserver replicas
//	                 |
//	           embedded etcd
//
// Nothing is mocked. The shipped manifests are applied to the cluster, and each
// replica is a process with the Deployment's arguments and ServiceAccount. There is
// no kubelet or scheduler, so Nodes and Pods are objects only.
//
// Everything is kept in one directory:
//
//	kubeconfig                the admin, through kube-apiserver
//	replica-<i>.kubeconfig    the same admin, straight to replica i
//	artifacts/                the manifests and the example
//	bin/                      kubectl and its plugin
//	logs/                     one file for each process
//	nodes/<name>/             an agent's working directory
//	state/                    etcd, keys and the rest
//
// It may import the API types, the generated clients, artifacts and toolcache, but none of
// the code under test.
//
// Deprecated: Run the sandbox program instead of importing this package. It keeps
// working, but its exported API will not grow.
package sandbox
