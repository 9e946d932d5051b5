apiVersion: v1
kind: Namespace
metadata:
  name: nodeconfig-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Every ServiceAccount here is an agent: it may read and report on the node that its
# token names, and on no other. Agents change their node, so they are privileged.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeconfig-agents
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# The Secrets that ClusterConfigs name, and the server's copies of their values.
# Run nothing here: a Pod can mount every Secret of its namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeconfig-secrets
  labels:
    pod-security.kubernetes.io/enforce: restricted
