# Observers serve more clients without making the quorum larger.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: observed
spec:
  replicas: 3
  observers: 2
