apiVersion: v2
name: zabra-operator
description: Runs ensembles of Zabra, a fast replacement for Apache ZooKeeper
type: application
version: 0.2.0
appVersion: 0.2.0
# The CRDs validate with CEL and optionalOldSelf.
kubeVersion: ">=1.30.0-0"
keywords: [zookeeper, coordination, operator]
annotations:
  artifacthub.io/license: Apache-2.0
