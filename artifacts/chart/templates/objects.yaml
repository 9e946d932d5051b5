{{- /*
The chart is the kustomize manifests, which `make generate` copies into files/, with the
overlays and the values applied. $objects maps "Kind/namespace/name" to an object, and
each step changes it in place.
*/ -}}
{{- $objects := .Files.Get "files/install.yaml" | fromYaml }}
{{- $scope := dict "objects" $objects "Values" .Values "Files" .Files "Chart" .Chart "Release" .Release }}
{{- include "nodeconfig.overlays" $scope }}
{{- include "nodeconfig.server" $scope }}
{{- include "nodeconfig.agent" $scope }}
{{- include "nodeconfig.lifecycle" $scope }}
{{- range list "app.kubernetes.io/name" "app.kubernetes.io/part-of" }}
  {{- if hasKey ($.Values.commonLabels | default dict) . }}
    {{- fail (printf "commonLabels cannot set %s, by which the ServiceMonitor or kubectl nodeconfig uninstall finds objects; use another key" .) }}
  {{- end }}
{{- end }}
{{- range $objects }}
{{- include "nodeconfig.merge" (list .metadata "labels" $.Values.commonLabels) }}
---
{{ toYaml . }}
{{- end }}
