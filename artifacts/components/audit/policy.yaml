# Records who read which NodeConfig and who reported what. Metadata is enough: a
# report's result and hash are annotations, and a higher level would log configs.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
# Who fetched which secret, by its ID. No level records the value.
- level: Metadata
  resources:
  - {group: nodeconfig.dev, resources: [nodeconfigs/secrets]}
# Heartbeats, and the leader's questions about them.
- level: None
  resources:
  - {group: nodeconfig.dev, resources: [nodeconfigs/heartbeat, heartbeats]}
# Agents read their own node constantly, which would flood the log.
- level: None
  userGroups: ["system:serviceaccounts:nodeconfig-agents", "system:nodes"]
  verbs: [get, list, watch]
- level: Metadata
  resources:
  - group: nodeconfig.dev
# Probes, discovery and metrics.
- level: None
