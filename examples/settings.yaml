# zoo.cfg settings, and a slow roll for clients that do not resume their sessions.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: tuned
spec:
  replicas: 3
  config:
    extendedTypesEnabled: "true"
    jute.maxbuffer: "4194304"
    logFormat: json
  restartPause: 1m
  replaceAfter: 30m
