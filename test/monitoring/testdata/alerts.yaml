# For 'promtool test rules'. Each series has one sample a minute.
rule_files: [../../../artifacts/components/monitoring/rules.yaml]
evaluation_interval: 1m
tests:
- name: the last replica goes down
  interval: 1m
  input_series:
  - {series: 'up{job="nodeconfig", instance="a"}', values: 0x20}
  - {series: 'up{job="nodeconfig", instance="b"}', values: 1x4 0x5 1x5}
  - {series: 'up{job="other"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 6m, alertname: NodeconfigServerDown}
  - eval_time: 7m
    alertname: NodeconfigServerDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of nodeconfig-apiserver can be scraped.
        description: While none answers, rollouts stand still and no namespace can finish deleting.
  - {eval_time: 11m, alertname: NodeconfigServerDown}

- name: no target is discovered
  interval: 1m
  input_series:
  alert_rule_test:
  - {eval_time: 1m, alertname: NodeconfigServerDown}
  - eval_time: 2m
    alertname: NodeconfigServerDown
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of nodeconfig-apiserver can be scraped.
        description: While none answers, rollouts stand still and no namespace can finish deleting.

- name: one replica is down, and then both
  interval: 1m
  input_series:
  - {series: 'up{job="nodeconfig", instance="a"}', values: 0x20}
  - {series: 'up{job="nodeconfig", instance="b"}', values: 1x12 0x7}
  alert_rule_test:
  - {eval_time: 9m, alertname: NodeconfigReplicaDown}
  - eval_time: 10m
    alertname: NodeconfigReplicaDown
    exp_alerts:
    - exp_labels: {severity: warning, job: nodeconfig, instance: a}
      exp_annotations:
        summary: A replica of nodeconfig-apiserver cannot be scraped.
        description: The replica at a does not answer, but another does.
  - {eval_time: 14m, alertname: NodeconfigReplicaDown}

- name: the leader changes, and then none is left
  interval: 1m
  input_series:
  - {series: 'nodeconfig_leader{instance="a"}', values: 1 0x10}
  - {series: 'nodeconfig_leader{instance="b"}', values: 0 0 1 1 0x7}
  alert_rule_test:
  - {eval_time: 3m, alertname: NodeconfigNoLeader}
  - {eval_time: 5m, alertname: NodeconfigNoLeader}
  - eval_time: 6m
    alertname: NodeconfigNoLeader
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No replica of nodeconfig-apiserver reconciles.
        description: Edits are not released, and rollouts neither advance nor roll back.

- name: two replicas count the same lost agents, which come back
  interval: 1m
  input_series:
  - {series: 'nodeconfig_component_nodes{component="web", state="Lost", instance="a"}', values: 0 0 2 2 0x5}
  - {series: 'nodeconfig_component_nodes{component="web", state="Lost", instance="b"}', values: 0 0 2 2 0x5}
  - {series: 'nodeconfig_component_nodes{component="net", state="Lost", instance="a"}', values: 0x9}
  - {series: 'nodeconfig_component_nodes{component="web", state="Applied", instance="a"}', values: 5x9}
  alert_rule_test:
  - {eval_time: 1m, alertname: NodeconfigAgentLost}
  - eval_time: 2m
    alertname: NodeconfigAgentLost
    exp_alerts:
    - exp_labels: {severity: warning, component: web}
      exp_annotations:
        summary: An agent is gone.
        description: The agent of web is gone on 2 node(s). kubectl nodeconfig status names them.
  - {eval_time: 6m, alertname: NodeconfigAgentLost}

- name: nodes stay Failed
  interval: 1m
  input_series:
  - {series: 'nodeconfig_component_nodes{component="web", state="Failed", instance="a"}', values: 3x10 0x5}
  - {series: 'nodeconfig_component_nodes{component="web", state="Failed", instance="b"}', values: 3x10 0x5}
  - {series: 'nodeconfig_component_nodes{component="net", state="Failed", instance="a"}', values: 1x4 0x40}
  - {series: 'nodeconfig_component_nodes{component="net", state="Pending", instance="a"}', values: 1x40}
  alert_rule_test:
  - {eval_time: 9m, alertname: NodeconfigNodesFailing}
  - eval_time: 10m
    alertname: NodeconfigNodesFailing
    exp_alerts:
    - exp_labels: {severity: warning, component: web}
      exp_annotations:
        summary: Agents report a failure.
        description: The component web fails on 3 node(s). kubectl nodeconfig status gives the causes.
  - {eval_time: 13m, alertname: NodeconfigNodesFailing}

- name: nodes stay Blocked
  interval: 1m
  input_series:
  - {series: 'nodeconfig_component_nodes{component="web", state="Blocked", instance="a"}', values: 3x10 0x5}
  - {series: 'nodeconfig_component_nodes{component="web", state="Blocked", instance="b"}', values: 3x10 0x5}
  - {series: 'nodeconfig_component_nodes{component="net", state="Blocked", instance="a"}', values: 1x4 0x40}
  - {series: 'nodeconfig_component_nodes{component="net", state="Pending", instance="a"}', values: 1x40}
  alert_rule_test:
  - {eval_time: 9m, alertname: NodeconfigNodesBlocked}
  - eval_time: 10m
    alertname: NodeconfigNodesBlocked
    exp_alerts:
    - exp_labels: {severity: warning, component: web}
      exp_annotations:
        summary: A config cannot be rendered for some nodes.
        description: The component web is blocked on 3 node(s). kubectl nodeconfig status gives the causes.
  - {eval_time: 13m, alertname: NodeconfigNodesBlocked}

- name: nodes stay NoAgent
  interval: 1m
  input_series:
  - {series: 'nodeconfig_component_nodes{component="web", state="NoAgent", instance="a"}', values: 3x30 0x5}
  - {series: 'nodeconfig_component_nodes{component="web", state="NoAgent", instance="b"}', values: 3x30 0x5}
  - {series: 'nodeconfig_component_nodes{component="net", state="NoAgent", instance="a"}', values: 1x4 0x40}
  - {series: 'nodeconfig_component_nodes{component="net", state="Pending", instance="a"}', values: 1x40}
  alert_rule_test:
  - {eval_time: 29m, alertname: NodeconfigNodesWithoutAgent}
  - eval_time: 30m
    alertname: NodeconfigNodesWithoutAgent
    exp_alerts:
    - exp_labels: {severity: warning, component: web}
      exp_annotations:
        summary: Nodes have a config and no agent to apply it.
        description: No agent has registered for web on 3 node(s).
  - {eval_time: 33m, alertname: NodeconfigNodesWithoutAgent}

- name: drift lasts in one component, and is repaired in another
  interval: 1m
  input_series:
  - {series: 'nodeconfig_drifted_nodes{component="web", instance="a"}', values: 4x30 0x5}
  - {series: 'nodeconfig_drifted_nodes{component="web", instance="b"}', values: 4x30 0x5}
  - {series: 'nodeconfig_drifted_nodes{component="net", instance="a"}', values: 1x5 0x30}
  alert_rule_test:
  - {eval_time: 29m, alertname: NodeconfigNodesDrifted}
  - eval_time: 30m
    alertname: NodeconfigNodesDrifted
    exp_alerts:
    - exp_labels: {severity: warning, component: web}
      exp_annotations:
        summary: Nodes differ from their config.
        description: The component web has drifted on 4 node(s). kubectl nodeconfig drift shows how.
  - {eval_time: 33m, alertname: NodeconfigNodesDrifted}

- name: a config stays held across a gap between two leaders
  interval: 1m
  input_series:
  - {series: 'nodeconfig_config_not_ready{component="web", config="base", state="Held", reason="Conflict", instance="a"}', values: 1x6 stale}
  - {series: 'nodeconfig_config_not_ready{component="web", config="base", state="Held", reason="Conflict", instance="b"}', values: _x8 1x2 stale}
  - {series: 'nodeconfig_config_not_ready{component="web", config="edge", state="Reconciling", reason="Canary", instance="a"}', values: 1x20}
  alert_rule_test:
  - {eval_time: 4m, alertname: NodeconfigConfigHeld}
  - eval_time: 5m
    alertname: NodeconfigConfigHeld
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base, reason: Conflict}
      exp_annotations:
        summary: A ClusterConfig is held.
        description: The current spec of base does not go out (Conflict). kubectl get clusterconfig base says why.
  - eval_time: 7m
    alertname: NodeconfigConfigHeld
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base, reason: Conflict}
      exp_annotations:
        summary: A ClusterConfig is held.
        description: The current spec of base does not go out (Conflict). kubectl get clusterconfig base says why.
  - eval_time: 9m
    alertname: NodeconfigConfigHeld
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base, reason: Conflict}
      exp_annotations:
        summary: A ClusterConfig is held.
        description: The current spec of base does not go out (Conflict). kubectl get clusterconfig base says why.
  - {eval_time: 13m, alertname: NodeconfigConfigHeld}

- name: a rollout fails, rolls back and is corrected
  interval: 1m
  input_series:
  - {series: 'nodeconfig_config_not_ready{component="web", config="base", state="Reconciling", reason="Canary", instance="a"}', values: 1 1 stale}
  - {series: 'nodeconfig_config_not_ready{component="web", config="base", state="Failed", reason="RollingBack", instance="a"}', values: _ _ 1 stale}
  - {series: 'nodeconfig_config_not_ready{component="web", config="base", state="Failed", reason="RolledBack", instance="a"}', values: _x3 1x2 stale}
  alert_rule_test:
  - {eval_time: 1m, alertname: NodeconfigRolloutFailed}
  - eval_time: 2m
    alertname: NodeconfigRolloutFailed
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base}
      exp_annotations:
        summary: A rollout has failed.
        description: The current spec of base failed on its nodes. kubectl nodeconfig status gives the causes.
  - eval_time: 3m
    alertname: NodeconfigRolloutFailed
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base}
      exp_annotations:
        summary: A rollout has failed.
        description: The current spec of base failed on its nodes. kubectl nodeconfig status gives the causes.
  - {eval_time: 8m, alertname: NodeconfigRolloutFailed}

- name: one rollout is stuck, one is slow and one waits for a window
  interval: 1m
  input_series:
  - {series: 'nodeconfig_rollout_waiting{component="web", config="base", reason="RollingOut"}', values: 1x90}
  - {series: 'nodeconfig_rollout_updated_nodes{component="web", config="base"}', values: 3x65 4x25}
  - {series: 'nodeconfig_rollout_waiting{component="web", config="slow", reason="RollingOut"}', values: 1x90}
  - {series: 'nodeconfig_rollout_updated_nodes{component="web", config="slow"}', values: 0x40 1x50}
  - {series: 'nodeconfig_rollout_waiting{component="web", config="gated", reason="WaitingForWindow"}', values: 1x90}
  - {series: 'nodeconfig_rollout_updated_nodes{component="web", config="gated"}', values: 0x90}
  alert_rule_test:
  - {eval_time: 59m, alertname: NodeconfigRolloutStuck}
  - eval_time: 60m
    alertname: NodeconfigRolloutStuck
    exp_alerts:
    - exp_labels: {severity: warning, component: web, config: base}
      exp_annotations:
        summary: A rollout does not advance.
        description: The rollout of base waits for its nodes, and none has finished for an hour.
  - {eval_time: 69m, alertname: NodeconfigRolloutStuck}

- name: of three rollouts, one is both old and paused
  interval: 1m
  input_series:
  - {series: 'nodeconfig_rollout_waiting{component="web", config="base", reason="Paused"}', values: 1x90}
  - {series: 'nodeconfig_rollout_start_time_seconds{component="web", config="base"}', values: -90000x90}
  - {series: 'nodeconfig_rollout_waiting{component="web", config="young", reason="WaitingForApproval"}', values: 1x90}
  - {series: 'nodeconfig_rollout_start_time_seconds{component="web", config="young"}', values: 0x90}
  - {series: 'nodeconfig_rollout_waiting{component="web", config="gated", reason="WaitingForWindow"}', values: 1x90}
  - {series: 'nodeconfig_rollout_start_time_seconds{component="web", config="gated"}', values: -90000x90}
  alert_rule_test:
  - {eval_time: 59m, alertname: NodeconfigRolloutUnattended}
  - eval_time: 60m
    alertname: NodeconfigRolloutUnattended
    exp_alerts:
    - exp_labels: {severity: info, component: web, config: base, reason: Paused}
      exp_annotations:
        summary: An old rollout waits for a person.
        description: The rollout of base began over a day ago, and is now Paused.

- name: a permit becomes overdue
  interval: 1m
  input_series:
  - {series: 'nodeconfig_permits{phase="Applying"}', values: 1 1 0x7}
  - {series: 'nodeconfig_permits{phase="Overdue"}', values: 0 0 1 1 0x5}
  alert_rule_test:
  - {eval_time: 1m, alertname: NodeconfigPermitOverdue}
  - eval_time: 2m
    alertname: NodeconfigPermitOverdue
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: A node has not come back from maintenance.
        description: The reboot timeout has passed for 1 node(s). kubectl nodeconfig maintenance names them.
  - {eval_time: 6m, alertname: NodeconfigPermitOverdue}

- name: a drain times out and is tried again
  interval: 1m
  input_series:
  - {series: 'nodeconfig_permit_waiting_nodes{reason="PodDisruptionBudget"}', values: 1x29 0x19 1x11 0x9}
  - {series: 'nodeconfig_permit_waiting_nodes{reason="DrainTimedOut"}', values: 0x29 1x19 0x21}
  - {series: 'nodeconfig_permit_waiting_nodes{reason="Window"}', values: 7x70}
  alert_rule_test:
  - {eval_time: 59m, alertname: NodeconfigMaintenanceBlocked}
  - eval_time: 60m
    alertname: NodeconfigMaintenanceBlocked
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: Nodes cannot be drained.
        description: A drain cannot start or finish on 1 node(s). kubectl nodeconfig maintenance says why.
  - {eval_time: 65m, alertname: NodeconfigMaintenanceBlocked}
