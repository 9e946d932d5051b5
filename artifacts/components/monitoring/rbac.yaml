# The identity that Prometheus scrapes with. It can read /metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeconfig-metrics
  namespace: nodeconfig-system
  labels:
    app.kubernetes.io/part-of: nodeconfig
automountServiceAccountToken: false
---
# kube-controller-manager fills in the token. A ServiceMonitor can take one only from a Secret.
apiVersion: v1
kind: Secret
metadata:
  name: nodeconfig-metrics-token
  namespace: nodeconfig-system
  labels:
    app.kubernetes.io/part-of: nodeconfig
  annotations:
    kubernetes.io/service-account.name: nodeconfig-metrics
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeconfig-metrics
  labels:
    app.kubernetes.io/part-of: nodeconfig
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeconfig-metrics
  labels:
    app.kubernetes.io/part-of: nodeconfig
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodeconfig-metrics}
subjects:
- {kind: ServiceAccount, name: nodeconfig-metrics, namespace: nodeconfig-system}
