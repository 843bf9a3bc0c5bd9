# Labels, placement and network access, as a platform team might set them.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: platform
spec:
  replicas: 3
  commonLabels:
    team: search
  podTemplate:
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: dedicated, value: coordination, effect: NoSchedule}
      containers:
        - name: zabra
          env:
            - {name: RUST_LOG, value: info}
  service:
    annotations:
      service.kubernetes.io/topology-mode: Auto
  networkPolicy:
    clientNamespaces: [solr]
    metricsNamespaces: [prometheus]
