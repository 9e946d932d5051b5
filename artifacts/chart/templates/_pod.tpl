{{- /* Applies the image, and the values of the server or the agent, to a workload's Pod. */ -}}
{{- define "nodeconfig.pod" }}
  {{- $pod := .workload.spec.template }}
  {{- $container := first $pod.spec.containers }}
  {{- $image := .scope.Values.image }}
  {{- $version := printf ":%s" ($image.tag | default .scope.Chart.AppVersion) }}
  {{- with $image.digest }}
    {{- $version = printf "@%s" . }}
  {{- end }}
  {{- $_ := set $container "image" (print $image.repository $version) }}
  {{- include "nodeconfig.set" (list $container "imagePullPolicy" $image.pullPolicy) }}
  {{- range $image.pullSecrets }}
    {{- include "nodeconfig.append" (list $pod.spec "imagePullSecrets" (list (dict "name" .))) }}
  {{- end }}
  {{- include "nodeconfig.append" (list $container "args" .values.extraArgs) }}
  {{- /* Server-side apply refuses a name that appears twice. */}}
  {{- range $new := .values.env }}
    {{- $others := list }}
    {{- range $container.env }}
      {{- if ne .name $new.name }}
        {{- $others = append $others . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $container "env" (append $others $new) }}
  {{- end }}
  {{- include "nodeconfig.merge" (list $container "resources" .values.resources) }}
  {{- include "nodeconfig.merge" (list $pod.spec "nodeSelector" .values.nodeSelector) }}
  {{- include "nodeconfig.append" (list $pod.spec "tolerations" .values.tolerations) }}
  {{- include "nodeconfig.set" (list $pod.spec "affinity" .values.affinity) }}
  {{- include "nodeconfig.merge" (list $pod.metadata "labels" .values.podLabels) }}
  {{- include "nodeconfig.merge" (list $pod.metadata "annotations" .values.podAnnotations) }}
{{- end }}
