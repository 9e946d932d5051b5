# One ClusterConfig for each class, so that each can be added and removed separately.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: fencing-block
spec:
  component: fencing
  secrets:
    block-user: {name: block-fencing, key: userID}
    block-key: {name: block-fencing, key: userKey}
  config:
    classes:
      block:
        provisioner: rbd.csi.ceph.com
        parameters:
          clusterID: ceph-east
          monitors: 198.51.100.1:3300,198.51.100.2:3300
        secrets:
          userID: {$secret: block-user}
          userKey: {$secret: block-key}
  rollout:
    canarySeconds: 1
    maxUnavailable: 100%
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: fencing-shared
spec:
  component: fencing
  secrets:
    shared-user: {name: shared-fencing, key: userID}
    shared-key: {name: shared-fencing, key: userKey}
  config:
    classes:
      shared:
        provisioner: cephfs.csi.ceph.com
        parameters:
          clusterID: ceph-east
          monitors: 198.51.100.1:3300
        secrets:
          userID: {$secret: shared-user}
          userKey: {$secret: shared-key}
  rollout:
    canarySeconds: 1
    maxUnavailable: 100%
