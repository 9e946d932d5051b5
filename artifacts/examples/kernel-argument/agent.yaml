apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
reboot:
  command: [systemctl, reboot]
components:
- name: host
  host:
    allow:
      paths: [/etc/default/grub.d/**]
      programs: [/usr/sbin/update-grub, /usr/bin/grep]
