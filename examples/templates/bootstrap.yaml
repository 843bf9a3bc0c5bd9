# Founded on a backup. The path is a ZooBackup's status.path.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: restored
spec:
  replicas: 3
  bootstrap:
    backup:
      claim: backups
      path: guarded.apps.5c1f0e7a9b3d2468/scheduled/2027-01-04T060000.412Z.zabra
---
# Founded on the volumes of an Apache ZooKeeper ensemble, once its pods have stopped.
apiVersion: zabra.dev/v1alpha1
kind: ZooEnsemble
metadata:
  name: migrated
spec:
  replicas: 3
  bootstrap:
    apache:
      voters: 3
      volumes:
        - claim: data-zookeeper-0
        - claim: data-zookeeper-1
        - claim: data-zookeeper-2
