# One file on every node, through the shipped agent's component "host".
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: motd
spec:
  component: host
  config:
    files:
      /etc/motd: {content: "Managed by nodeconfig\n"}
  rollout:
    canarySeconds: 5
