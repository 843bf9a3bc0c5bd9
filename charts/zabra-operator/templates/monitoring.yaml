{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "zabra.labels" . | fromYaml) $monitoring.labels }}
{{- if $monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "zabra.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ printf "%s-members" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespace }}
    matchNames: [{{ quote . }}]
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchExpressions:
      - {key: zabra.dev/member, operator: Exists}
  podMetricsEndpoints:
    - port: http
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_zabra_dev_ensemble], targetLabel: ensemble}
        - {sourceLabels: [__meta_kubernetes_pod_label_zabra_dev_member], targetLabel: member}
{{- end }}
{{- if $monitoring.alerts }}
{{- $rules := .Files.Get "monitoring/alerts.yaml" | fromYaml }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (replace "docs/alerts.md" $monitoring.runbookUrl .annotations.runbook_url) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-dashboard" .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "grafana_dashboard" "1") $labels | toYaml | nindent 4 }}
data:
  zabra.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
