apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "zabra.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "zabra.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "zabra.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      enableServiceLinks: false
      # The user comes from the image, so that OpenShift can assign its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "zabra.image" (list . .Values.image.operator) }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: ZABRA_SERVER_IMAGE
              value: {{ include "zabra.image" (list . .Values.image.server) }}
            {{- with .Values.watchNamespace }}
            - name: ZABRA_WATCH_NAMESPACE
              value: {{ quote . }}
            {{- end }}
            - name: ZABRA_CLUSTER_DOMAIN
              value: {{ quote .Values.clusterDomain }}
            - name: ZABRA_LOG_FORMAT
              value: {{ quote .Values.log.format }}
            - name: RUST_LOG
              value: {{ quote .Values.log.level }}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "zabra.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key, $value := pick .Values "affinity" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
