apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeconfig-apiserver
  namespace: nodeconfig-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-apiserver
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Patching sets and removes the finalizer.
- apiGroups: [config.nodeconfig.dev]
  resources: [clusterconfigs, componentpolicies]
  verbs: [get, list, watch, patch]
- apiGroups: [config.nodeconfig.dev]
  resources: [clusterconfigs/status, componentpolicies/status, maintenancepolicies/status, rolloutapprovals/status]
  verbs: [patch, update]
- apiGroups: [internal.nodeconfig.dev]
  resources: [configrevisions]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [internal.nodeconfig.dev]
  resources: [componentreleases, nodereports, permitledgers]
  verbs: [get, list, watch, create, update]
- apiGroups: [internal.nodeconfig.dev]
  resources: [historyrecords]
  verbs: [get, list, create, update, delete]
- apiGroups: [config.nodeconfig.dev]
  resources: [maintenancepolicies]
  verbs: [get, list, watch]
# The server deletes approvals that have been used, and cannot make any.
- apiGroups: [config.nodeconfig.dev]
  resources: [rolloutapprovals]
  verbs: [get, list, watch, delete]
# To distinguish the deletion of a config or a policy from the deletion of its CRD,
# which must not change any node.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [clusterconfigs.config.nodeconfig.dev, componentpolicies.config.nodeconfig.dev, maintenancepolicies.config.nodeconfig.dev]
  verbs: [get]
# The leader asks the other replicas which agents they have heard.
- apiGroups: [nodeconfig.dev]
  resources: [heartbeats]
  verbs: [watch]
# To publish the server's CA.
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.nodeconfig.dev]
  verbs: [get, patch]
# The server queues its own requests by the cluster's priority and fairness rules.
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas, prioritylevelconfigurations]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-apiserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-apiserver}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-apiserver-auth-delegator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeconfig-apiserver-authentication-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeconfig-apiserver
  namespace: nodeconfig-system
rules:
# The server creates this Secret by server-side apply, to which resourceNames applies.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nodeconfig-serving-cert]
  verbs: [get, create, patch, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nodeconfig-reconciler, nodeconfig-roll-call]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeconfig-apiserver
  namespace: nodeconfig-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeconfig-apiserver}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
---
# Events about cluster-scoped objects live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeconfig-apiserver-events
  namespace: default
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeconfig-apiserver-events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nodeconfig-apiserver-events}
subjects:
- {kind: ServiceAccount, name: nodeconfig-apiserver, namespace: nodeconfig-system}
