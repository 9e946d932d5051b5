# The server reads the Secrets that configs name, and keeps a copy of each value
# beside them. Without this Role those configs are held, and everything else works.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeconfig-apiserver
  namespace: nodeconfig-secrets
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeconfig-apiserver
  namespace: nodeconfig-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeconfig-apiserver}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
