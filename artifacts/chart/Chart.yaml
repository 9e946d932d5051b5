apiVersion: v2
name: nodeconfig
description: Gets layered configuration to the nodes of a cluster, with canaries and rollback
type: application
# `make dist` sets both versions in the package.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.32.0-0"
