# The operator under test. It stays clear of the workers, which tests drain and stop.
replicas: 2
nodeSelector:
  node-role.kubernetes.io/control-plane: ""
tolerations:
  - key: node-role.kubernetes.io/control-plane
    effect: NoSchedule
