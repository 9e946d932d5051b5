# A class whose storage network the nodes have no route to.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: fencing-archive
spec:
  component: fencing
  secrets:
    archive-user: {name: archive-fencing, key: userID}
    archive-key: {name: archive-fencing, key: userKey}
  config:
    classes:
      archive:
        provisioner: rbd.csi.ceph.com
        parameters:
          clusterID: ceph-west
          monitors: 203.0.113.1:3300
        secrets:
          userID: {$secret: archive-user}
          userKey: {$secret: archive-key}
  rollout:
    canarySeconds: 1
    maxUnavailable: 100%
