# What every node needs.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-kernel
spec:
  component: host
  config:
    modules:
      overlay: {}
      br_netfilter: {}
      dccp: {blocked: true}
    sysctls:
      net.ipv4.ip_forward: 1
      net.bridge.bridge-nf-call-iptables: 1
      fs.inotify.max_user_instances: 1024
      net.core.somaxconn: 8192
  rollout:
    canarySeconds: 5
---
# Workers carry more traffic, and balance it with IPVS.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-kernel-workers
spec:
  component: host
  nodeSelector:
    matchLabels:
      role: worker
  priority: 10
  config:
    modules:
      ip_vs:
        options: {conn_tab_bits: 16}
    sysctls:
      net.core.somaxconn: 32768
      net.ipv4.tcp_rmem: "4096 131072 16777216"
      # This one exists only while ip_vs is loaded.
      net.ipv4.vs.expire_nodest_conn: 1
  rollout:
    canarySeconds: 5
