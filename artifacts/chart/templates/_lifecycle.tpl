{{- /*
Marks what outlives the release. The CRDs are ordinary objects, so that an upgrade updates
them. Deleting one would wait forever for finalizers that only the server removes, and
would lose the release state. The two namespaces hold the user's Secrets and agents, and
an agent's Pod on a dead node would keep its namespace Terminating.
*/ -}}
{{- define "nodeconfig.lifecycle" }}
  {{- range $id, $object := .objects }}
    {{- if or (eq $object.kind "CustomResourceDefinition") (has $id (list "Namespace//nodeconfig-secrets" "Namespace//nodeconfig-agents")) }}
      {{- include "nodeconfig.merge" (list $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep")) }}
    {{- end }}
  {{- end }}
  {{- /* Helm needs the release's namespace before it creates any object. */}}
  {{- $_ := unset .objects (print "Namespace//" .Release.Namespace) }}
{{- end }}
