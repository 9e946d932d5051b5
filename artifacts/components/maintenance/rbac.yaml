apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-apiserver-maintenance
  labels:
    app.kubernetes.io/part-of: nodeconfig
rules:
- apiGroups: [""]
  resources: [nodes, nodes/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
# Evictions respect PodDisruptionBudgets. The server cannot delete a Pod.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-apiserver-maintenance
  labels:
    app.kubernetes.io/part-of: nodeconfig
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-apiserver-maintenance}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
