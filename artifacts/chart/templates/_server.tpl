{{- define "nodeconfig.server" }}
  {{- $deployment := get .objects "Deployment/nodeconfig-system/nodeconfig-apiserver" }}
  {{- $_ := set $deployment.spec "replicas" .Values.server.replicas }}

  {{- if .Values.overlays.pods }}
    {{- $flag := print "--pod-namespaces=" (join "," .Values.podNamespaces) }}
    {{- $edit := dict "op" "replace" "path" (list "args") "old" "--pod-namespaces=default" "value" $flag }}
    {{- include "nodeconfig.applyEdit" (dict "object" (first $deployment.spec.template.spec.containers) "edit" $edit) }}
    {{- $id := "RoleBinding/%s/nodeconfig-apiserver-pods" }}
    {{- $binding := get .objects (printf $id "default") }}
    {{- $_ := unset .objects (printf $id "default") }}
    {{- range .Values.podNamespaces }}
      {{- $_ := set $binding.metadata "namespace" . }}
      {{- $_ := set $.objects (printf $id .) (deepCopy $binding) }}
    {{- end }}
  {{- else if ne (join "," .Values.podNamespaces) "default" }}
    {{- fail "podNamespaces has no effect without the pods overlay; set overlays.pods=true" }}
  {{- end }}
  {{- include "nodeconfig.pod" (dict "scope" . "workload" $deployment "values" .Values.server) }}

  {{- $apiService := get .objects "APIService//v1alpha1.nodeconfig.dev" }}
  {{- if and .Values.apiService.caBundle (not (get .Values.overlays "own-certificate")) }}
    {{- fail "the server would overwrite apiService.caBundle; set overlays.own-certificate=true, or leave the bundle out" }}
  {{- end }}
  {{- include "nodeconfig.set" (list $apiService.spec "caBundle" (.Values.apiService.caBundle | default "" | b64enc)) }}
  {{- include "nodeconfig.merge" (list $apiService.metadata "annotations" .Values.apiService.annotations) }}
{{- end }}
