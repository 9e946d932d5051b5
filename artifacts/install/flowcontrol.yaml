# Agents and the server have separate priority levels because a report holds its
# seat on kube-apiserver while the server needs another one to store it.
#
# A ServiceAccount is one flow however many nodes use it, and a flow queues at most
# handSize x queueLengthLimit requests. These leave room for 5,000 nodes at once.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: nodeconfig-agents
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 32, handSize: 6, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeconfig-agents
spec:
  priorityLevelConfiguration: {name: nodeconfig-agents}
  matchingPrecedence: 450 # ahead of system-nodes, so that reports do not crowd out kubelets
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "system:serviceaccounts:nodeconfig-agents"}}
    - {kind: Group, group: {name: "system:nodes"}}
    resourceRules:
    - {apiGroups: [nodeconfig.dev], resources: ["*"], verbs: ["*"], clusterScope: true}
---
# Heartbeats are a flow of their own, so that they do not wait behind a burst of reports.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeconfig-heartbeats
spec:
  priorityLevelConfiguration: {name: nodeconfig-agents}
  matchingPrecedence: 440
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "system:serviceaccounts:nodeconfig-agents"}}
    - {kind: Group, group: {name: "system:nodes"}}
    resourceRules:
    - {apiGroups: [nodeconfig.dev], resources: [nodeconfigs/heartbeat], verbs: [create], clusterScope: true}
---
# So are watches. Some are always being renewed, and their nodes would learn of a
# change only after the other nodes had reported it.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeconfig-watches
spec:
  priorityLevelConfiguration: {name: nodeconfig-agents}
  matchingPrecedence: 440
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: Group, group: {name: "system:serviceaccounts:nodeconfig-agents"}}
    - {kind: Group, group: {name: "system:nodes"}}
    resourceRules:
    - {apiGroups: [nodeconfig.dev], resources: [nodeconfigs], verbs: [watch], clusterScope: true}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: nodeconfig-apiserver
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 40
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 8, handSize: 6, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeconfig-apiserver
spec:
  priorityLevelConfiguration: {name: nodeconfig-apiserver}
  matchingPrecedence: 450
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: nodeconfig-apiserver, namespace: nodeconfig-system}}
    resourceRules:
    - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}
---
# A burst of reports must not make the reconciler lose its lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: nodeconfig-leader-election
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - {kind: ServiceAccount, serviceAccount: {name: nodeconfig-apiserver, namespace: nodeconfig-system}}
    resourceRules:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update], namespaces: [nodeconfig-system]}
