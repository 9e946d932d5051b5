apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata: {name: hosts}
spec:
  component: host
  config:
    files:
      /etc/chrony.conf:
        template: |
          {{ range .Values.servers }}server {{ word . }} iburst
          {{ end }}makestep 1 3
        values:
          servers: [10.0.0.1, {$cel: '"ntp." + node.labels.zone'}]
        onChange: {restart: [chrony.service]}
      /etc/motd: {content: "Welcome\n", mode: "0640"}
      /etc/localtime: {symlink: /usr/share/zoneinfo/UTC}
      /etc/old: {absent: true}
    directories:
      /etc/certs.d: {prune: true}
    sysctls: {vm.swappiness: 10}
    modules: {kvm_intel: {options: {nested: 1}}}
    units:
      chrony.service: {enabled: true}
    checks:
      time: {unitActive: chrony.service}
