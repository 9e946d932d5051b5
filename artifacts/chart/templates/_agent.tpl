{{- define "nodeconfig.agent" }}
  {{- $values := .Values.agent }}
  {{- if $values.enabled }}
    {{- $file := $values.config | default (.Files.Get "files/agent-file.yaml") }}
    {{- if not (kindIs "string" $file) }}
      {{- $file = toYaml $file }}
    {{- end }}
    {{- if ne (fromYaml $file | dig "kind" "" | toString) "AgentConfiguration" }}
      {{- fail "agent.config is not YAML with kind: AgentConfiguration; to read it from a file, use --set-file agent.config=FILE" }}
    {{- end }}
    {{- $data := merge (dict "agent.yaml" $file) ($values.files | default dict) }}

    {{- /* The agent reads its files once. A new name restarts the agents, one node at a time. */}}
    {{- $name := print "nodeconfig-agent-" (toJson $data | sha256sum | trunc 10) }}
    {{- $daemonSet := .Files.Get "files/daemonset.yaml" | fromYaml }}
    {{- range $daemonSet.spec.template.spec.volumes }}
      {{- if eq .name "config" }}
        {{- $_ := set .configMap "name" $name }}
      {{- end }}
    {{- end }}
    {{- include "nodeconfig.pod" (dict "scope" . "workload" $daemonSet "values" $values) }}

    {{- $metadata := dict "name" $name "namespace" $daemonSet.metadata.namespace }}
    {{- $_ := set .objects "ConfigMap/nodeconfig-agents/nodeconfig-agent" (dict "apiVersion" "v1" "kind" "ConfigMap" "metadata" $metadata "data" $data) }}
    {{- $_ := set .objects "DaemonSet/nodeconfig-agents/nodeconfig-agent" $daemonSet }}
  {{- else if or $values.config $values.files }}
    {{- fail "agent.config and agent.files have no effect without the agent; set agent.enabled=true" }}
  {{- end }}
{{- end }}
