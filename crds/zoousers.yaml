---
# Generated from operator/src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: zoousers.zabra.dev
spec:
  group: zabra.dev
  names:
    kind: ZooUser
    plural: zoousers
    singular: zoouser
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ensemble.name
      name: Ensemble
      type: string
    - jsonPath: .status.accepted.username
      name: Username
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An identity in an ensemble. Its credentials are written to a Secret of the same name.
        properties:
          spec:
            description: The desired user.
            properties:
              authentication:
                default: Password
                description: A password for digest and SASL logins, or a client certificate.
                enum:
                - Password
                - Certificate
                type: string
              ensemble:
                description: The ensemble to log in to. It cannot be changed.
                properties:
                  name:
                    description: The ZooEnsemble's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace, if that is not the ZooUser's.
                    maxLength: 63
                    minLength: 1
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              passwordFrom:
                description: A Secret in this namespace that holds the password. Without one, a password is generated.
                nullable: true
                properties:
                  key:
                    default: password
                    description: The key within it. A byte-order mark and a final line break are dropped from the value.
                    maxLength: 1024
                    minLength: 1
                    pattern: ^[^\x00-\x1f\x7f]*$
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              passwordOverlap:
                default: 24h
                description: How long the previous password or certificate still logs in after a change.
                maxLength: 21
                minLength: 1
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                type: string
              paths:
                default: []
                description: The subtrees that this user owns. The first is the chroot in its connect string.
                items:
                  properties:
                    grants:
                      default: []
                      description: Who else may reach the subtree. The ACL of each node still applies.
                      items:
                        properties:
                          permissions:
                            description: What they may do.
                            items:
                              enum:
                              - Read
                              - Write
                              - Create
                              - Delete
                              - Admin
                              type: string
                            maxItems: 5
                            minItems: 1
                            type: array
                          user:
                            description: Another user's username. Without one, every client.
                            maxLength: 127
                            minLength: 1
                            nullable: true
                            pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*$
                            type: string
                        required:
                        - permissions
                        type: object
                      maxItems: 32
                      type: array
                    path:
                      description: Created if it is missing. If it exists, its data and ACLs stay as they are.
                      maxLength: 512
                      minLength: 1
                      pattern: ^(/[^/\x00-\x1f\x7f]+)+$
                      type: string
                    quota:
                      default: {}
                      description: Hard limits on the subtree.
                      properties:
                        bytes:
                          description: The most bytes of data.
                          format: int64
                          minimum: 0.0
                          nullable: true
                          type: integer
                        nodes:
                          description: The most nodes, the root of the subtree included.
                          format: int64
                          minimum: 1.0
                          nullable: true
                          type: integer
                      type: object
                  required:
                  - path
                  type: object
                maxItems: 32
                type: array
              rotation:
                default: 0
                description: Change this number to have a new password or certificate generated.
                format: int32
                type: integer
              subjects:
                default: []
                description: |-
                  Subjects of existing client certificates that log in as this user, in RFC 2253 form.
                  Their authority is trusted through the ensemble's `tls.trustSecretAuthority`.
                items:
                  maxLength: 1024
                  minLength: 1
                  pattern: ^[^\x00-\x1f\x7f]*$
                  type: string
                maxItems: 16
                type: array
              username:
                description: |-
                  The name in logins and ACLs. Without one, the ZooUser's name, after its namespace and a dot
                  if that is not the ensemble's. It cannot be changed.
                maxLength: 127
                minLength: 1
                nullable: true
                pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*$
                type: string
            required:
            - ensemble
            type: object
            x-kubernetes-validations:
            - message: passwordFrom needs authentication to be Password
              rule: self.authentication == 'Password' || !has(self.passwordFrom)
            - message: rotate a password from passwordFrom by changing its Secret
              rule: self.rotation == 0 || !has(self.passwordFrom)
            - message: 'username cannot be changed: ACLs name it'
              rule: has(self.username) == has(oldSelf.username) && (!has(self.username) || self.username == oldSelf.username)
          status:
            description: What the operator last saw.
            nullable: true
            properties:
              accepted:
                description: The username, subjects and paths in force. They stay while a change to them is refused.
                nullable: true
                properties:
                  paths:
                    items:
                      properties:
                        grants:
                          default: []
                          description: Who else may reach the subtree. The ACL of each node still applies.
                          items:
                            properties:
                              permissions:
                                description: What they may do.
                                items:
                                  enum:
                                  - Read
                                  - Write
                                  - Create
                                  - Delete
                                  - Admin
                                  type: string
                                maxItems: 5
                                minItems: 1
                                type: array
                              user:
                                description: Another user's username. Without one, every client.
                                maxLength: 127
                                minLength: 1
                                nullable: true
                                pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*$
                                type: string
                            required:
                            - permissions
                            type: object
                          maxItems: 32
                          type: array
                        path:
                          description: Created if it is missing. If it exists, its data and ACLs stay as they are.
                          maxLength: 512
                          minLength: 1
                          pattern: ^(/[^/\x00-\x1f\x7f]+)+$
                          type: string
                        quota:
                          default: {}
                          description: Hard limits on the subtree.
                          properties:
                            bytes:
                              description: The most bytes of data.
                              format: int64
                              minimum: 0.0
                              nullable: true
                              type: integer
                            nodes:
                              description: The most nodes, the root of the subtree included.
                              format: int64
                              minimum: 1.0
                              nullable: true
                              type: integer
                          type: object
                      required:
                      - path
                      type: object
                    type: array
                  subjects:
                    items:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[^\x00-\x1f\x7f]*$
                      type: string
                    type: array
                  username:
                    maxLength: 127
                    minLength: 1
                    pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*$
                    type: string
                required:
                - paths
                - subjects
                - username
                type: object
              conditions:
                default: []
                description: |-
                  `Ready`: the Secret is written and the members know the user. `RevocationUnsupported`:
                  present while a member's server would accept this user's rotated certificates.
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
            type: object
        required:
        - spec
        title: ZooUser
        type: object
        x-kubernetes-validations:
        - message: 'the name is used as a label: at most 63 characters'
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
