{{- /* Applies the components of each enabled overlay, once each. */ -}}
{{- define "nodeconfig.overlays" }}
  {{- $names := list }}
  {{- range $overlay, $components := .Files.Get "files/overlays.yaml" | fromYaml }}
    {{- if get $.Values.overlays $overlay }}
      {{- $names = concat $names $components | uniq }}
    {{- end }}
  {{- end }}
  {{- $components := list }}
  {{- range $names }}
    {{- $component := $.Files.Get (printf "files/components/%s.yaml" .) | fromYaml }}
    {{- $components = append $components $component }}
    {{- range $id, $object := $component.objects }}
      {{- $_ := set $.objects $id $object }}
    {{- end }}
  {{- end }}
  {{- range $components }}
    {{- range $id, $edits := .edits }}
      {{- /* The object may belong to an overlay that is off. */}}
      {{- with $object := get $.objects $id }}
        {{- range $edits }}
          {{- include "nodeconfig.applyEdit" (dict "object" $object "edit" .) }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* Applies one edit; hack/cmd/genchart/edit.go has the format. */ -}}
{{- define "nodeconfig.applyEdit" }}
  {{- $parent := .object }}
  {{- range initial .edit.path }}
    {{- $parent = index $parent (ternary . (int .) (kindIs "string" .)) }}
  {{- end }}
  {{- $key := last .edit.path }}
  {{- if eq .edit.op "set" }}
    {{- $_ := set $parent $key .edit.value }}
  {{- else if eq .edit.op "append" }}
    {{- include "nodeconfig.append" (list $parent $key .edit.value) }}
  {{- else }}
    {{- $items := list }}
    {{- range get $parent $key }}
      {{- $items = append $items (ternary $.edit.value . (deepEqual . $.edit.old)) }}
    {{- end }}
    {{- $_ := set $parent $key $items }}
  {{- end }}
{{- end }}
