# The server narrows this role to the caller's own node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-agent
rules:
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs]
  verbs: [get, list, watch]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/status]
  verbs: [get, update, patch]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/secrets]
  verbs: [get]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/heartbeat]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-agent}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:nodeconfig-agents"}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeconfig-agent
  namespace: nodeconfig-agents
---
# Reads nodeconfig's objects and Nodes, and changes nothing. It cannot list Pods,
# which `kubectl nodeconfig diff` and `explain` need if a config uses `pods`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-auditor
rules:
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs]
  verbs: [get, list, watch]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/status]
  verbs: [get]
- apiGroups: [config.nodeconfig.dev]
  resources: [clusterconfigs, componentpolicies, maintenancepolicies, rolloutapprovals]
  verbs: [get, list, watch]
- apiGroups: [internal.nodeconfig.dev]
  resources: [configrevisions, componentreleases, nodereports, permitledgers, historyrecords]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
---
# An auditor who also writes ClusterConfigs, but no policy, approval, report or release state.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-editor
rules:
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs]
  verbs: [get, list, watch]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/status]
  verbs: [get]
- apiGroups: [config.nodeconfig.dev]
  resources: [clusterconfigs]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [config.nodeconfig.dev]
  resources: [componentpolicies, maintenancepolicies, rolloutapprovals]
  verbs: [get, list, watch]
- apiGroups: [internal.nodeconfig.dev]
  resources: [configrevisions, componentreleases, nodereports, permitledgers, historyrecords]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
---
# An auditor who also approves the stages of rollouts, and can take an approval back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-approver
rules:
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs]
  verbs: [get, list, watch]
- apiGroups: [nodeconfig.dev]
  resources: [nodeconfigs/status]
  verbs: [get]
- apiGroups: [config.nodeconfig.dev]
  resources: [clusterconfigs, componentpolicies, maintenancepolicies]
  verbs: [get, list, watch]
# Patching lets a pipeline use server-side apply. The spec is immutable.
- apiGroups: [config.nodeconfig.dev]
  resources: [rolloutapprovals]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [internal.nodeconfig.dev]
  resources: [configrevisions, componentreleases, nodereports, permitledgers, historyrecords]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
