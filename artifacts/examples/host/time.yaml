# One template for all nodes. Each zone replaces only its servers.
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-time
spec:
  component: host
  config:
    files:
      /etc/chrony/chrony.conf:
        template: |
          # Managed by nodeconfig.
          {{- range .Values.servers }}
          server {{ word . }} iburst
          {{- end }}
          driftfile /var/lib/chrony/chrony.drift
          makestep 1 3
          rtcsync
        values:
          servers: [ntp.example.com]
        validate: [/usr/sbin/chronyd, -p, -f, "{file}"]
        onChange: {restart: [chrony.service]}
    units:
      chrony.service: {enabled: true, running: true}
    checks:
      time: {unitActive: chrony.service}
  rollout:
    canarySeconds: 5
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-time-zone-a
spec:
  component: host
  nodeSelector:
    matchLabels:
      topology.kubernetes.io/zone: a
  priority: 10
  config:
    files:
      /etc/chrony/chrony.conf:
        values:
          servers: [ntp1.a.example.com, ntp2.a.example.com]
  rollout:
    canarySeconds: 5
---
apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-time-zone-b
spec:
  component: host
  nodeSelector:
    matchLabels:
      topology.kubernetes.io/zone: b
  priority: 10
  config:
    files:
      /etc/chrony/chrony.conf:
        values:
          servers: [ntp1.b.example.com, ntp2.b.example.com]
  rollout:
    canarySeconds: 5
