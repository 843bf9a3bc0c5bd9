image:
  # Where the images were pushed. Empty suits images that are already on the nodes.
  registry: ""
  # The operator's image.
  operator: zabra-operator
  # The image of new ensembles that set no spec.image. Existing ones keep theirs.
  server: zabra
  # The tag of both. Empty means the chart's appVersion.
  tag: ""
  # For the operator's pods. Members take theirs from spec.podTemplate.
  pullSecrets: []

# One operator acts at a time, under a Lease. A second takes over sooner if its node fails.
replicas: 1

# The one namespace to manage, which then needs no cluster-wide rights. Empty means all.
watchNamespace: ""

clusterDomain: cluster.local

log:
  # text or json
  format: text
  # A level, or a RUST_LOG filter.
  level: info

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

monitoring:
  # PodMonitors for the operator and for all members. These need the Prometheus operator.
  podMonitors: false
  # A PrometheusRule.
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}
  # Where your responders can read docs/alerts.md.
  runbookUrl: docs/alerts.md
