# Rebuilds an ensemble that has lost its quorum from one member, and stops and removes the
# others. Read docs/runbook.md first, and take the three values from the ensemble's status.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: demo
spec:
  replicas: 3
  recovery: {ensembleId: "5f0c6a1e9b7d2c43", member: 3, zxid: "0x200000a41"}
