---
# Generated from operator/src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zoobackups.zabra.dev
spec:
  group: zabra.dev
  names:
    kind: ZooBackup
    plural: zoobackups
    singular: zoobackup
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ensemble
      name: Ensemble
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .status.zxid
      name: Zxid
      type: string
    - jsonPath: .status.bytes
      name: Bytes
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One backup of an ensemble. Its spec cannot be changed, and deleting it leaves the file.
        properties:
          spec:
            description: The desired backup.
            properties:
              ensemble:
                description: An ensemble in this namespace.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              keep:
                description: |-
                  Makes this one of the ensemble's scheduled backups. Once it is verified, their files are
                  pruned as for the ensemble's `spec.backup.keep`.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: integer
              to:
                description: Where to keep it. The file goes below `path`, in a folder named for the ensemble and its id.
                properties:
                  bucket:
                    description: S3, or storage that is compatible with it.
                    nullable: true
                    properties:
                      endpoint:
                        description: The server's URL. Without one, Amazon's.
                        maxLength: 512
                        minLength: 1
                        nullable: true
                        pattern: ^https?://[-._:/A-Za-z0-9\[\]]+$
                        type: string
                      name:
                        description: The bucket, which must exist.
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9][-.a-z0-9]*[a-z0-9]$
                        type: string
                      region:
                        description: Without one, `us-east-1`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      secretName:
                        description: |-
                          A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and `ca.crt` if the server's
                          authority is a private one.
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - secretName
                    type: object
                  claim:
                    description: A PersistentVolumeClaim in this namespace.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  path:
                    description: A path within the claim or the bucket.
                    maxLength: 512
                    minLength: 1
                    nullable: true
                    pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*(/[A-Za-z0-9][-._A-Za-z0-9]*)*$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: name either a claim or a bucket
                  rule: has(self.claim) != has(self.bucket)
            required:
            - ensemble
            - to
            type: object
            x-kubernetes-validations:
            - message: cannot be changed
              rule: self == oldSelf
          status:
            nullable: true
            properties:
              bytes:
                description: The size of the file.
                format: int64
                nullable: true
                type: integer
              conditions:
                default: []
                description: |-
                  `Ready` is true once the backup is stored and verified. Its reason is `Pending`, `Running`,
                  `Succeeded`, `Failed`, or `Pruned` once a later backup has removed the file.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              path:
                description: The file, as `spec.bootstrap.backup.path` takes it.
                nullable: true
                type: string
              sha256:
                description: The checksum of the file.
                nullable: true
                type: string
              znodes:
                description: The number of znodes in it.
                format: int64
                nullable: true
                type: integer
              zxid:
                description: The last transaction in it.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ZooBackup
        type: object
    served: true
    storage: true
    subresources:
      status: {}
