# The server sets and removes the finalizer of every component's configs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-apiserver-teams
  labels:
    app.kubernetes.io/part-of: nodeconfig
rules:
- apiGroups: [config.nodeconfig.dev]
  resources: [components]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-apiserver-teams
  labels:
    app.kubernetes.io/part-of: nodeconfig
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-apiserver-teams}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
