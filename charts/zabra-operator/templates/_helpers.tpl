{{/* The ensembles' NetworkPolicies admit the operator by the first of these. */}}
{{- define "zabra.selector" -}}
app.kubernetes.io/name: zabra-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "zabra.labels" -}}
{{ include "zabra.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root context and a repository. */}}
{{- define "zabra.image" -}}
{{- $root := first . }}
{{- $name := list (trimSuffix "/" $root.Values.image.registry) (last .) | compact | join "/" }}
{{- printf "%s:%s" $name ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

{{/* The body of a binding for the service account. Takes the root context, and a role's kind and name. */}}
{{- define "zabra.grant" -}}
{{- $root := first . -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ $root.Release.Name | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
