# Replaces host-policy.yaml of artifacts/agent. Each change goes to zone a first.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ComponentPolicy
metadata:
  name: host
spec:
  nodeChanges: Gradual
  stages:
  - name: zone-a
    nodeSelector:
      matchLabels:
        topology.kubernetes.io/zone: a
  - name: rest
