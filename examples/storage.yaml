# A throwaway ensemble: one small member whose claim is deleted with it.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: scratch
spec:
  replicas: 1
  storage:
    size: 1Gi
    whenDeleted: Delete
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 128Mi}
