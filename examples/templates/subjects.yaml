# Clients log in with certificates that they already have. The Secret "zookeeper-tls" holds the
# servers' certificate, and in ca.crt the authority, which must sign for nobody that you distrust.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: corporate
spec:
  replicas: 3
  tls:
    clients: Required
    secretName: zookeeper-tls
    trustSecretAuthority: true
  auth:
    # Users in other namespaces get only the subjects and plain usernames that are listed for them.
    namespaces:
      - name: analytics
        paths: [/flink]
        usernames: [flink]
        subjects: ["CN=flink,O=Example"]
---
apiVersion: zabra.dev/v1alpha1
kind: ZooUser
metadata:
  name: search
spec:
  ensemble: {name: corporate}
  subjects: ["CN=search,O=Example"]
  paths:
    - path: /search
