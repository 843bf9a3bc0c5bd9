apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: demo
spec:
  replicas: 3
