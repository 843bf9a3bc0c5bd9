# Mutual TLS only, from the operator's authority. The Secret "indexer" holds the
# user's certificate and key, as PEM and as PKCS#12.
#
# To serve a certificate of your own, such as cert-manager's, add spec.tls.secretName.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: secure
spec:
  replicas: 3
  tls:
    clients: Required
    clientCertificates: Required
    certificateLifetime: 2160h
---
apiVersion: zabra.dev/v1alpha1
kind: ZooUser
metadata:
  name: indexer
spec:
  ensemble: {name: secure}
  authentication: Certificate
  paths:
    - path: /indexer
