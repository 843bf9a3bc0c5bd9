---
# Generated from operator/src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zooensembles.zabra.dev
spec:
  group: zabra.dev
  names:
    kind: ZooEnsemble
    plural: zooensembles
    shortNames:
    - zoo
    singular: zooensemble
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.readyReplicas
      name: Serving
      type: integer
    - jsonPath: .status.leader
      name: Leader
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A replicated ZooKeeper-compatible service.
        properties:
          spec:
            description: The desired ensemble.
            properties:
              auth:
                default:
                  anonymous: Allow
                  namespaces: []
                description: Who may log in.
                properties:
                  anonymous:
                    default: Allow
                    description: Whether clients that are not a ZooUser are served.
                    enum:
                    - Allow
                    - Deny
                    type: string
                  namespaces:
                    default: []
                    description: Other namespaces that may hold ZooUsers of this ensemble. The network policy admits them.
                    items:
                      properties:
                        name:
                          description: The namespace.
                          maxLength: 63
                          minLength: 1
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        paths:
                          default: []
                          description: Its users may claim these paths and those below them.
                          items:
                            maxLength: 512
                            minLength: 1
                            pattern: ^(/[^/\x00-\x1f\x7f]+)+$
                            type: string
                          maxItems: 32
                          type: array
                        subjects:
                          default: []
                          description: Its users may list these certificate subjects, written exactly so.
                          items:
                            maxLength: 1024
                            minLength: 1
                            pattern: ^[^\x00-\x1f\x7f]*$
                            type: string
                          maxItems: 32
                          type: array
                        usernames:
                          default: []
                          description: Its users may take these usernames, besides those that start with the namespace and a dot.
                          items:
                            maxLength: 127
                            minLength: 1
                            pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*$
                            type: string
                          maxItems: 32
                          type: array
                      required:
                      - name
                      type: object
                    maxItems: 256
                    type: array
                type: object
              backup:
                description: Takes a ZooBackup at intervals.
                nullable: true
                properties:
                  every:
                    description: 'One is taken in each interval of this length, counted from 1970 in UTC: `24h` is at midnight.'
                    maxLength: 21
                    minLength: 1
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 10s
                      rule: duration(self) >= duration('10s')
                  keep:
                    default: 7
                    description: |-
                      Keeps this many of the newest backups, and the first backup of each of this many intervals.
                      An old one is removed only after a new one is verified.
                    format: int32
                    maximum: 1000.0
                    minimum: 1.0
                    type: integer
                  to:
                    description: Where to keep them.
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
                - every
                - to
                type: object
              bootstrap:
                description: |-
                  Creates the ensemble from existing data, or not at all. It never overwrites data: if the PVCs
                  hold other data, `Ready` is false with the reason `BootstrapIgnored`.
                nullable: true
                properties:
                  apache:
                    description: |-
                      The volumes of an Apache ZooKeeper ensemble, which are read once no pod runs on them.
                      Sessions are kept.
                    nullable: true
                    properties:
                      allowDigestMismatch:
                        description: |-
                          Counts a volume as readable even if its tree differs from the digest in Apache's log. It
                          needs a server image of release 0.2.0 or later.
                        nullable: true
                        type: boolean
                      allowMinority:
                        description: |-
                          Imports even if the readable volumes are not those of a majority of the voters.
                          Acknowledged writes may be lost.
                        nullable: true
                        type: boolean
                      volumes:
                        description: One entry for each voter. A majority must be readable, and the most advanced is taken.
                        items:
                          properties:
                            claim:
                              description: The claim that holds `version-2` or `data/version-2`.
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            logClaim:
                              description: The claim of a separate `dataLogDir`.
                              maxLength: 253
                              minLength: 1
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - claim
                          type: object
                        maxItems: 9
                        type: array
                        x-kubernetes-list-map-keys:
                        - claim
                        x-kubernetes-list-type: map
                      voters:
                        description: How many voting members it had.
                        format: int32
                        maximum: 9.0
                        minimum: 1.0
                        type: integer
                    required:
                    - volumes
                    - voters
                    type: object
                    x-kubernetes-validations:
                    - message: 'list the volumes of a majority of the voters, or of all: any fewer may lack acknowledged writes, which allowMinority accepts'
                      rule: (size(self.volumes) * 2 > self.voters || has(self.allowMinority) && self.allowMinority) && size(self.volumes) > 0 && size(self.volumes) <= self.voters
                  backup:
                    description: A backup. Its sessions and ephemeral nodes are dropped.
                    nullable: true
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
                type: object
                x-kubernetes-validations:
                - message: name either backup or apache
                  rule: has(self.backup) != has(self.apache)
                - message: backup.path must name the file, as a ZooBackup's status.path does
                  rule: '!has(self.backup) || has(self.backup.path)'
              clusterVersion:
                description: |-
                  Keeps the cluster version from rising above this, so that `image` can be rolled back. Without
                  it, the version rises once every member supports the next. A change restarts the members.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              commonLabels:
                additionalProperties:
                  type: string
                default: {}
                description: Labels for the pods, the Jobs and the objects that the ensemble is made of.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: the operator sets zabra.dev/* and app.kubernetes.io/name, instance and managed-by itself
                  rule: self.all(key, !key.matches('^(zabra[.]dev/|app[.]kubernetes[.]io/(name|instance|managed-by)$)'))
              config:
                additionalProperties:
                  maxLength: 1024
                  minLength: 1
                  pattern: ^[^\x00-\x1f\x7f]*$
                  type: string
                default: {}
                description: zoo.cfg settings. Those for ports, directories, membership and TLS files are refused.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: a key is made of letters, digits, dots, dashes and underscores
                  rule: self.all(key, key.matches('^[A-Za-z0-9][-._A-Za-z0-9]*$'))
                - message: the operator sets ports, directories, membership and TLS files itself
                  rule: self.all(key, !key.matches('^(zookeeper[.])?(myid|founding|peerType|dataDir|dataLogDir|clusterVersion|volumeId|dynamicConfigFile|reconfigEnabled|standaloneEnabled|quorumListenOnAllIPs|sslQuorum|(client|secureClient)Port(Address)?|(client[.])?portUnification|admin[.](enableServer|serverPort|serverAddress)|(server|group|weight)[.].*|ssl[.](quorum[.].*|keyStore[.].*|trustStore[.].*|clientAuth))$'))
              image:
                description: |-
                  The server image. Without one, the ensemble takes the operator's default and keeps it when
                  the operator is upgraded.
                maxLength: 512
                nullable: true
                pattern: ^\S+$
                type: string
              networkPolicy:
                default:
                  clientNamespaces: []
                  enabled: true
                  metricsNamespaces:
                  - monitoring
                description: Who may connect.
                properties:
                  clientNamespaces:
                    default: []
                    description: Namespaces that may reach the client ports, besides the ensemble's own.
                    items:
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                  enabled:
                    default: true
                    description: |-
                      Whether the operator creates a NetworkPolicy. It restricts nothing unless the cluster's CNI
                      plugin enforces NetworkPolicy, which many managed clusters do not by default.
                    type: boolean
                  metricsNamespaces:
                    default:
                    - monitoring
                    description: Namespaces that may reach the HTTP port, besides the ensemble's own.
                    items:
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                type: object
              observers:
                default: 0
                description: The number of members that serve clients but do not vote.
                format: int32
                maximum: 16.0
                minimum: 0.0
                type: integer
              paused:
                default: false
                description: |-
                  Makes the operator change nothing but the status, and honour a change to
                  `whenDeleted: Retain`. Certificates are not renewed meanwhile.
                type: boolean
              podTemplate:
                description: |-
                  A partial pod template, merged into the members' as by a strategic merge patch. The
                  server's container is named `zabra`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              recovery:
                description: |-
                  After a lost quorum, stops the other members and rebuilds the ensemble from this one, without
                  the writes that it never received. The others' PVCs are kept unless `whenDeleted` is `Delete`.
                nullable: true
                properties:
                  ensembleId:
                    description: '`status.ensembleId` while the quorum is lost.'
                    pattern: ^[0-9a-f]{16}$
                    type: string
                  member:
                    description: The id of the member to keep.
                    format: int32
                    minimum: 1.0
                    type: integer
                  zxid:
                    description: That member's `zxid` in `status.members`.
                    pattern: ^0x[0-9a-f]{1,16}$
                    type: string
                required:
                - ensembleId
                - member
                - zxid
                type: object
              replaceAfter:
                default: 10m
                description: How long a member may be down before a new one takes its place. `0s` means never.
                maxLength: 21
                minLength: 1
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                type: string
              replicas:
                description: 'The number of voting members: 1, 3, 5, 7 or 9.'
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: 'must be 1, 3, 5, 7 or 9: a write needs a majority, so an even number survives no more failures than one fewer'
                  rule: self in [1, 3, 5, 7, 9]
              resources:
                description: |-
                  The server container's resources. Without them, it requests 100m of CPU and 512Mi of
                  memory, and is limited to 512Mi.
                nullable: true
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims, that are used by this container.

                      This is an alpha field and requires enabling the DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: Name must match the name of one entry in pod.spec.resourceClaims of the Pod where this field is used. It makes that resource available inside a container.
                          type: string
                        request:
                          description: Request is the name chosen for a request in the referenced claim. If empty, everything from the claim is made available, otherwise only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  limits:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                      x-kubernetes-int-or-string: true
                    description: 'Limits describes the maximum amount of compute resources allowed. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    type: object
                  requests:
                    additionalProperties:
                      description: "Quantity is a fixed-point representation of a number. It provides convenient marshaling/unmarshaling in JSON and YAML, in addition to String() and AsInt64() accessors.\n\nThe serialization format is:\n\n``` <quantity>        ::= <signedNumber><suffix>\n\n\t(Note that <suffix> may be empty, from the \"\" case in <decimalSI>.)\n\n<digit>           ::= 0 | 1 | ... | 9 <digits>          ::= <digit> | <digit><digits> <number>          ::= <digits> | <digits>.<digits> | <digits>. | .<digits> <sign>            ::= \"+\" | \"-\" <signedNumber>    ::= <number> | <sign><number> <suffix>          ::= <binarySI> | <decimalExponent> | <decimalSI> <binarySI>        ::= Ki | Mi | Gi | Ti | Pi | Ei\n\n\t(International System of units; See: http://physics.nist.gov/cuu/Units/binary.html)\n\n<decimalSI>       ::= m | \"\" | k | M | G | T | P | E\n\n\t(Note that 1024 = 1Ki but 1000 = 1k; I didn't choose the capitalization.)\n\n<decimalExponent> ::= \"e\" <signedNumber> | \"E\" <signedNumber> ```\n\nNo matter which of the three exponent forms is used, no quantity may represent a number greater than 2^63-1 in magnitude, nor may it have more than 3 decimal places. Numbers larger or more precise will be capped or rounded up. (E.g.: 0.1m will rounded up to 1m.) This may be extended in the future if we require larger or smaller quantities.\n\nWhen a Quantity is parsed from a string, it will remember the type of suffix it had, and will use the same type again when it is serialized.\n\nBefore serializing, Quantity will be put in \"canonical form\". This means that Exponent/suffix will be adjusted up or down (with a corresponding increase or decrease in Mantissa) such that:\n\n- No precision is lost - No fractional digits will be emitted - The exponent (or suffix) is as large as possible.\n\nThe sign will be omitted unless the number is negative.\n\nExamples:\n\n- 1.5 will be serialized as \"1500m\" - 1.5Gi will be serialized as \"1536Mi\"\n\nNote that the quantity will NEVER be internally represented by a floating point number. That is the whole point of this exercise.\n\nNon-canonical values will still parse as long as they are well formed, but will be re-emitted in their canonical form. (So always use canonical form, or don't diff.)\n\nThis format is intended to make it difficult to use these numbers without writing some sort of special handling code in the hopes that that will cause implementors to also use a fixed point implementation."
                      x-kubernetes-int-or-string: true
                    description: 'Requests describes the minimum amount of compute resources required. If Requests is omitted for a container, it defaults to Limits if that is explicitly specified, otherwise to an implementation-defined value. Requests cannot exceed Limits. More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/'
                    type: object
                type: object
              restartPause:
                default: 0s
                description: How long every member must have been ready before a rolling change stops the next.
                maxLength: 21
                minLength: 1
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                type: string
              service:
                default:
                  allowAnonymous: false
                  annotations: {}
                  type: ClusterIP
                description: The client Service.
                properties:
                  allowAnonymous:
                    default: false
                    description: Accepts that anyone who reaches a `NodePort` or `LoadBalancer` Service may read and write.
                    type: boolean
                  annotations:
                    additionalProperties:
                      type: string
                    default: {}
                    description: The Service's annotations.
                    type: object
                  type:
                    default: ClusterIP
                    description: |-
                      The Service's type. `NodePort` and `LoadBalancer` need required authentication or
                      `allowAnonymous`, and, where NetworkPolicy is enforced, a policy that admits the clients.
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                    type: string
                type: object
              storage:
                default:
                  size: 5Gi
                  whenDeleted: Retain
                description: Each member's volume.
                properties:
                  size:
                    default: 5Gi
                    description: |-
                      Volumes grow in place if their class allows it. Otherwise, and to shrink, members are
                      replaced one at a time.
                    maxLength: 8
                    minLength: 1
                    pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                    type: string
                  storageClassName:
                    description: Without one, the cluster's default. A change replaces the members one at a time.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  whenDeleted:
                    default: Retain
                    description: What becomes of the claims and the certificate authorities when the ensemble is deleted.
                    enum:
                    - Retain
                    - Delete
                    type: string
                type: object
              tls:
                default:
                  authorityLifetime: 87600h
                  certificateLifetime: 8760h
                  clientCertificates: Optional
                  clients: Disabled
                  trustSecretAuthority: false
                description: TLS for clients, and the lifetimes of certificates. Peers always use mutual TLS.
                properties:
                  authorityLifetime:
                    default: 87600h
                    description: The lifetime of the operator's certificate authorities, which are renewed with an overlap.
                    maxLength: 21
                    minLength: 1
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 2m
                      rule: duration(self) >= duration('2m')
                  certificateLifetime:
                    default: 8760h
                    description: The lifetime of the certificates of members and users, which are renewed after two thirds.
                    maxLength: 21
                    minLength: 1
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                    x-kubernetes-validations:
                    - message: must be at least 1m
                      rule: duration(self) >= duration('1m')
                  clientCertificates:
                    default: Optional
                    description: Whether clients that use TLS present a certificate.
                    enum:
                    - Ignored
                    - Optional
                    - Required
                    type: string
                  clients:
                    default: Disabled
                    description: Whether clients use TLS, on port 2281. `Required` closes port 2181.
                    enum:
                    - Disabled
                    - Optional
                    - Required
                    type: string
                  secretName:
                    description: |-
                      A `kubernetes.io/tls` Secret to serve to clients, in place of the operator's certificates.
                      The certificates in its `ca.crt` are handed to clients.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  trustSecretAuthority:
                    default: false
                    description: |-
                      Whether the `ca.crt` of `secretName` vouches for client certificates too. Whoever can have
                      it sign a subject of their choice can then log in as any user that has a certificate.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: secretName and clientCertificates need clients to be Optional or Required
                  rule: self.clients != 'Disabled' || (!has(self.secretName) && self.clientCertificates == 'Optional')
                - message: trustSecretAuthority needs secretName
                  rule: has(self.secretName) || !self.trustSecretAuthority
            required:
            - replicas
            type: object
            x-kubernetes-validations:
            - fieldPath: .service.type
              message: 'NodePort and LoadBalancer would let anyone who reaches the Service read and write: set auth.anonymous to Deny, or tls.clients and tls.clientCertificates to Required, or service.allowAnonymous to true'
              optionalOldSelf: true
              rule: self.service.type == 'ClusterIP' || self.service.allowAnonymous || self.auth.anonymous == 'Deny' || (self.tls.clients == 'Required' && self.tls.clientCertificates == 'Required') || ('sessionRequireClientSASLAuth' in self.config && self.config['sessionRequireClientSASLAuth'] == 'true') || ('zookeeper.sessionRequireClientSASLAuth' in self.config && self.config['zookeeper.sessionRequireClientSASLAuth'] == 'true') || (oldSelf.hasValue() && oldSelf.value().service.type == self.service.type && !(oldSelf.value().service.type == 'ClusterIP' || oldSelf.value().service.allowAnonymous || oldSelf.value().auth.anonymous == 'Deny' || (oldSelf.value().tls.clients == 'Required' && oldSelf.value().tls.clientCertificates == 'Required') || ('sessionRequireClientSASLAuth' in oldSelf.value().config && oldSelf.value().config['sessionRequireClientSASLAuth'] == 'true') || ('zookeeper.sessionRequireClientSASLAuth' in oldSelf.value().config && oldSelf.value().config['zookeeper.sessionRequireClientSASLAuth'] == 'true')))
          status:
            description: What the operator last saw.
            nullable: true
            properties:
              clusterVersion:
                description: The version of the protocol and file formats in use. Every member's image must support it.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              conditions:
                default: []
                description: |-
                  `Ready`: the whole spec is in force and every member serves. `Available`: a quorum serves.
                  `AnonymousExposure`: present while the Service exposes anonymous access outside the cluster.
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
              connectString:
                description: The members' addresses, as `/zookeeper/config` lists them.
                nullable: true
                type: string
              ensembleId:
                description: Drawn when the ensemble was founded. It changes only in a recovery.
                nullable: true
                type: string
              leader:
                description: The id of the leader.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              members:
                default: []
                description: Each member's own account of itself.
                items:
                  properties:
                    id:
                      description: Its `myid`.
                      format: int32
                      minimum: 1.0
                      type: integer
                    name:
                      description: The name of its StatefulSet and Service.
                      type: string
                    release:
                      description: The version of its server.
                      nullable: true
                      type: string
                    role:
                      description: What it is doing.
                      enum:
                      - Leader
                      - Follower
                      - Observer
                      - Synchronising
                      - Looking
                      - Unfounded
                      - Unreachable
                      type: string
                    supportedVersion:
                      description: The highest cluster version that its server supports.
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    zxid:
                      description: The end of its log, shown while it has no leader.
                      nullable: true
                      type: string
                  required:
                  - id
                  - name
                  - role
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              readyObservers:
                default: 0
                description: The number of observers that serve.
                format: int32
                type: integer
              readyReplicas:
                default: 0
                description: The number of voting members that serve.
                format: int32
                type: integer
              replicas:
                default: 0
                description: The number of voting members, those joining included.
                format: int32
                type: integer
              retainedClaims:
                description: |-
                  PVCs of removed members, which may hold writes that the ensemble lacks. They stay until you
                  delete them.
                items:
                  type: string
                type: array
              selector:
                default: ''
                description: Selects the voting members' pods.
                type: string
            type: object
        required:
        - spec
        title: ZooEnsemble
        type: object
        x-kubernetes-validations:
        - message: 'the name is a part of Service names: at most 40 lower-case letters, digits and dashes, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')
        - message: the name must not end in a dash and a number, as the names of members do
          rule: '!self.metadata.name.matches(''-[0-9]+$'')'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
