# While this exists, nodes only report how they differ from the other configs.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-observe
spec:
  component: host
  priority: 1000
  config:
    observe: true
    # A check of something that is not enforced yet would fail the rollout.
    checks: {$delete: true}
  rollout:
    canarySeconds: 5
