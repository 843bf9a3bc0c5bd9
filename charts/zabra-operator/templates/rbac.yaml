apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
{{- $kind := empty .Values.watchNamespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s:%s" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
rules:
  - apiGroups: [zabra.dev]
    resources: [zooensembles, zoousers]
    verbs: [get, list, watch]
  - apiGroups: [zabra.dev]
    resources: [zooensembles/status, zoousers/status, zoobackups/status]
    verbs: [patch]
  # Some clusters, such as OpenShift, require this for blockOwnerDeletion.
  - apiGroups: [zabra.dev]
    resources: [zooensembles/finalizers, zoousers/finalizers, zoobackups/finalizers]
    verbs: [update]
  - apiGroups: [zabra.dev]
    resources: [zoobackups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ quote $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
{{ include "zabra.grant" (list . $kind $name) }}
{{- $name = printf "%s-lease" .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [zabra-operator]
    verbs: [get, patch, update]
  # Kubernetes cannot limit creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
{{ include "zabra.grant" (list . "Role" $name) }}
