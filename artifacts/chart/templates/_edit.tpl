{{- /* Each of these takes (list MAP KEY VALUE) and changes MAP.KEY, unless VALUE is empty. */ -}}

{{- define "nodeconfig.set" }}
  {{- with index . 2 }}
    {{- $_ := set (index $ 0) (index $ 1) . }}
  {{- end }}
{{- end }}

{{- define "nodeconfig.merge" }}
  {{- with index . 2 }}
    {{- $old := get (index $ 0) (index $ 1) | default dict }}
    {{- $_ := set (index $ 0) (index $ 1) (mustMergeOverwrite $old (deepCopy .)) }}
  {{- end }}
{{- end }}

{{- define "nodeconfig.append" }}
  {{- with index . 2 }}
    {{- $old := get (index $ 0) (index $ 1) | default list }}
    {{- $_ := set (index $ 0) (index $ 1) (concat $old .) }}
  {{- end }}
{{- end }}
