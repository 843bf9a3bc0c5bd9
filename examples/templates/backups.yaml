# A backup every six hours to a claim, and a single one to a bucket. Create the claim, the bucket
# and the Secret with its keys first.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: guarded
spec:
  replicas: 3
  backup:
    every: 6h
    keep: 28
    to: {claim: backups}
---
apiVersion: zabra.dev/v1alpha1
kind: ZooBackup
metadata:
  name: before-upgrade
spec:
  ensemble: guarded
  to:
    bucket: {name: backups, endpoint: "https://s3.example.com", secretName: s3-keys}
