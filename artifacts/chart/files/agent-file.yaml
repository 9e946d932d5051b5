# Paths and programs are the host's, so a system service can use the same file.
apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
# Only for a change that asks for a reboot, and only once the node has been drained.
reboot:
  command: [systemctl, reboot]
components:
- name: network
  network: {}
- name: example
  file:
    path: /etc/nodeconfig/example.json
# Whoever may edit the configs of this component is root on every node.
- name: host
  host:
    allow:
      paths: [/etc/**]
      sysctls: ["*"]
      modules: ["*"]
      units: ["*"]
      programs: [/usr/sbin/chronyd]
