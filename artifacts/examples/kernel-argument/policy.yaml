# A node that is relabelled, or whose agent starts late, goes through a canary too.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ComponentPolicy
metadata:
  name: host
spec:
  nodeChanges: Gradual
