# A rule file for Prometheus 2.42 or later. docs/monitoring.md has an entry for each alert.
#
# Every replica counts all nodes, and only the leader reports configs and permits, so
# max is right for both. keep_firing_for bridges a restart or a change of leader.
groups:
- name: nodeconfig
  interval: 15s
  rules:
  - alert: NodeconfigServerDown
    expr: absent(up{job="nodeconfig"} == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of nodeconfig-apiserver can be scraped.
      description: While none answers, rollouts stand still and no namespace can finish deleting.

  - alert: NodeconfigReplicaDown
    expr: up{job="nodeconfig"} == 0 and on (job) up{job="nodeconfig"} == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A replica of nodeconfig-apiserver cannot be scraped.
      description: The replica at {{ $labels.instance }} does not answer, but another does.

  - alert: NodeconfigNoLeader
    expr: max by (namespace) (nodeconfig_leader) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica of nodeconfig-apiserver reconciles.
      description: Edits are not released, and rollouts neither advance nor roll back.

  # This has no "for", because the server has already waited for the agent.
  - alert: NodeconfigAgentLost
    expr: max by (namespace, component) (nodeconfig_component_nodes{state="Lost"}) > 0
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: An agent is gone.
      description: The agent of {{ $labels.component }} is gone on {{ $value }} node(s). kubectl nodeconfig status names them.

  - alert: NodeconfigNodesFailing
    expr: max by (namespace, component) (nodeconfig_component_nodes{state="Failed"}) > 0
    for: 10m
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: Agents report a failure.
      description: The component {{ $labels.component }} fails on {{ $value }} node(s). kubectl nodeconfig status gives the causes.

  - alert: NodeconfigNodesBlocked
    expr: max by (namespace, component) (nodeconfig_component_nodes{state="Blocked"}) > 0
    for: 10m
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: A config cannot be rendered for some nodes.
      description: The component {{ $labels.component }} is blocked on {{ $value }} node(s). kubectl nodeconfig status gives the causes.

  - alert: NodeconfigNodesWithoutAgent
    expr: max by (namespace, component) (nodeconfig_component_nodes{state="NoAgent"}) > 0
    for: 30m
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: Nodes have a config and no agent to apply it.
      description: No agent has registered for {{ $labels.component }} on {{ $value }} node(s).

  - alert: NodeconfigNodesDrifted
    expr: max by (namespace, component) (nodeconfig_drifted_nodes) > 0
    for: 30m
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: Nodes differ from their config.
      description: The component {{ $labels.component }} has drifted on {{ $value }} node(s). kubectl nodeconfig drift shows how.

  - alert: NodeconfigConfigHeld
    expr: max by (namespace, component, config, reason) (nodeconfig_config_not_ready{state="Held"})
    for: 5m
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: A ClusterConfig is held.
      description: The current spec of {{ $labels.config }} does not go out ({{ $labels.reason }}). kubectl get clusterconfig {{ $labels.config }} says why.

  # Without the reason, one alert lasts from RollingBack to RolledBack.
  - alert: NodeconfigRolloutFailed
    expr: max by (namespace, component, config) (nodeconfig_config_not_ready{state="Failed"})
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: A rollout has failed.
      description: The current spec of {{ $labels.config }} failed on its nodes. kubectl nodeconfig status gives the causes.

  - alert: NodeconfigRolloutStuck
    expr: |-
      max by (namespace, component, config) (nodeconfig_rollout_waiting{reason=~"Canary|RollingOut|WaitingForAgent|WaitingForSlot"})
      unless max by (namespace, component, config) (changes(nodeconfig_rollout_updated_nodes[5m])) > 0
    for: 1h
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: A rollout does not advance.
      description: The rollout of {{ $labels.config }} waits for its nodes, and none has finished for an hour.

  - alert: NodeconfigRolloutUnattended
    expr: |-
      max by (namespace, component, config, reason) (nodeconfig_rollout_waiting{reason=~"Paused|WaitingForApproval"})
      and ignoring (reason) time() - max by (namespace, component, config) (nodeconfig_rollout_start_time_seconds) > 24 * 3600
    for: 1h
    keep_firing_for: 1m
    labels: {severity: info}
    annotations:
      summary: An old rollout waits for a person.
      description: The rollout of {{ $labels.config }} began over a day ago, and is now {{ $labels.reason }}.

  - alert: NodeconfigPermitOverdue
    expr: max by (namespace) (nodeconfig_permits{phase="Overdue"}) > 0
    keep_firing_for: 1m
    labels: {severity: critical}
    annotations:
      summary: A node has not come back from maintenance.
      description: The reboot timeout has passed for {{ $value }} node(s). kubectl nodeconfig maintenance names them.

  # A drain that times out is tried again, so its node alternates between these reasons.
  - alert: NodeconfigMaintenanceBlocked
    expr: |-
      sum by (namespace) (max by (namespace, reason) (
        nodeconfig_permit_waiting_nodes{reason=~"MaintenanceOff|InvalidPolicy|DrainTimedOut|DrainError|PodDisruptionBudget|PodTerminating"}
      )) > 0
    for: 1h
    keep_firing_for: 1m
    labels: {severity: warning}
    annotations:
      summary: Nodes cannot be drained.
      description: A drain cannot start or finish on {{ $value }} node(s). kubectl nodeconfig maintenance says why.
