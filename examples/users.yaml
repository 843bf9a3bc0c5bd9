# An ensemble that serves its two users and nobody else.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: shared
spec:
  replicas: 3
  auth:
    anonymous: Deny
    # ZooUsers in this namespace may claim /analytics and the paths below it.
    namespaces:
      - {name: analytics, paths: [/analytics]}
---
# The password is generated. Raise spec.rotation for a new one.
apiVersion: zabra.dev/v1alpha1
kind: ZooUser
metadata:
  name: solr
spec:
  ensemble: {name: shared}
  paths:
    - path: /solr
      quota: {nodes: 100000, bytes: 104857600}
      grants:
        - {user: dashboard, permissions: [Read]}
---
apiVersion: zabra.dev/v1alpha1
kind: ZooUser
metadata:
  name: dashboard
spec:
  ensemble: {name: shared}
  passwordFrom: {name: dashboard-password}
  passwordOverlap: 1h
---
apiVersion: v1
kind: Secret
metadata:
  name: dashboard-password
stringData:
  password: replace-this-example
