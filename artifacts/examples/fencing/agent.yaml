apiVersion: agent.nodeconfig.dev/v1alpha1
kind: AgentConfiguration
components:
- name: fencing
  command:
    # This component changes nothing on the node. It only discovers facts.
    apply: ["true"]
    details:
    - /usr/local/bin/find-clients
    - --plugins-dir=/var/lib/kubelet/plugins
  refreshInterval: 10s
