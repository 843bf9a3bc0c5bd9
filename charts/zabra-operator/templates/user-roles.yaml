{{- if not .Values.watchNamespace }}
{{- /* Whoever may view or edit a namespace may do the same to its ensembles and users. */}}
{{- range $role, $verbs := dict "view" "get, list, watch" "edit" "create, update, patch, delete, deletecollection" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:%s:%s" $.Release.Namespace $.Release.Name $role | quote }}
  labels:
    {{- include "zabra.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [zabra.dev]
    resources: [zooensembles, zooensembles/scale, zoousers, zoobackups]
    verbs: [{{ $verbs }}]
{{- end }}
{{- end }}
