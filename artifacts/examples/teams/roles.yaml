# Two teams under the teams overlay. Each needs nodeconfig-editor, and a role that names its components.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-network-team
rules:
- apiGroups: [config.nodeconfig.dev]
  resources: [components]
  resourceNames: [network, bgp]
  verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-network-team
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-network-team}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: network-team}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-platform-team
rules:
- apiGroups: [config.nodeconfig.dev]
  resources: [components]
  resourceNames: [host]
  verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-platform-team
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-platform-team}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-team}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-team-editors
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-editor}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: network-team}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: platform-team}
