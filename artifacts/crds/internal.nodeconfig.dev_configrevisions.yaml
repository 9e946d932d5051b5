---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: configrevisions.internal.nodeconfig.dev
spec:
  group: internal.nodeconfig.dev
  names:
    kind: ConfigRevision
    listKind: ConfigRevisionList
    plural: configrevisions
    singular: configrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.configName
      name: Config
      type: string
    - jsonPath: .spec.component
      name: Component
      type: string
    - jsonPath: .sequence
      name: Sequence
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ConfigRevision is one spec of a ClusterConfig, named by its content. It has no
          owner, because a foreground deletion would garbage-collect it while nodes
          still use it; the reconciler prunes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          sequence:
            description: |-
              sequence orders the revisions of one config. A revision gets the next number
              each time it becomes the current spec.
            format: int64
            maximum: 9223372036854774784
            minimum: -9223372036854774784
            type: integer
          spec:
            description: spec is the content. It never changes.
            properties:
              component:
                description: |-
                  component names the agent that consumes this config, such as "network". It
                  is a DNS label and cannot be changed.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be a DNS label: lower-case letters, digits and inner
                    hyphens, such as network-driver'
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                - message: is immutable; create a new ClusterConfig for the other
                    component and delete this one
                  rule: self == oldSelf
              config:
                description: |-
                  config is any JSON object, up to 256 KiB and 64 levels deep. Maps merge by key
                  with those of other configs; lists and scalars are not merged, and null is the
                  same as omitting the key. {$delete: true} removes a key that a lower priority
                  set. {$cel: EXPRESSION} stands for a value that is computed from the node.
                  Anyone who may read a NodeConfig can read all of this, so put passwords and
                  keys under secrets.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              configName:
                description: configName is the name of the ClusterConfig.
                maxLength: 63
                type: string
              nodeNames:
                description: |-
                  nodeNames narrows the selection to these nodes. A node must match
                  nodeSelector as well.
                items:
                  maxLength: 253
                  minLength: 1
                  type: string
                maxItems: 5000
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: must not be empty; name at least one node, or omit nodeNames
                    to select by nodeSelector alone
                  rule: size(self) > 0
              nodeSelector:
                description: |-
                  nodeSelector selects nodes by label. Omit it to select every node. An empty
                  selector is refused, because labels that are written outside matchLabels are
                  dropped and leave an empty selector.
                properties:
                  matchExpressions:
                    description: matchExpressions are requirements that a node's labels
                      must meet.
                    items:
                      description: LabelRequirement relates a label to a set of values.
                      properties:
                        key:
                          description: key is the label's key.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: must be a label key, such as role or topology.kubernetes.io/zone
                            rule: '!format.qualifiedName().validate(self).hasValue()'
                        operator:
                          description: operator is In, NotIn, Exists or DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: values are the values for In and NotIn.
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: give values with In and NotIn, and none with Exists
                          and DoesNotExist
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: matchLabels are labels that a node must have, with
                      these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys, such as role or topology.kubernetes.io/zone
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'must not be empty; put labels under matchLabels, as in
                    nodeSelector: {matchLabels: {role: worker}}, or omit nodeSelector
                    to select every node'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              pins:
                additionalProperties:
                  description: |-
                    PinID identifies one value of one key of a Secret. It is random, and so says
                    nothing about the value.
                  maxLength: 32
                  pattern: ^[0-9a-f]{32}$
                  type: string
                description: |-
                  pins has, for each name under secrets, the random ID of the copy that holds
                  its value. So a changed value makes a new revision.
                maxProperties: 32
                type: object
              priority:
                default: 0
                description: |-
                  priority decides between configs that set the same path on a node: the
                  higher one wins. Different values at equal priority are a conflict.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              schema:
                description: |-
                  schema is a structural OpenAPI v3 schema, as in a CustomResourceDefinition.
                  On the nodes that this config selects, it supplies defaults, list merging and
                  validation for the component's merged config. Two different schemas on one
                  node conflict.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              secrets:
                additionalProperties:
                  description: |-
                    SecretReference is either one key of a Secret, as {name: NAME, key: KEY}, or
                    {$delete: true}.
                  maxProperties: 2
                  minProperties: 1
                  properties:
                    $delete:
                      description: $delete removes the secret that a config of lower
                        priority gives this name.
                      enum:
                      - true
                      type: boolean
                    key:
                      description: key is a key of the Secret's data.
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]+$
                      type: string
                    name:
                      description: |-
                        name is the name of a Secret in the namespace nodeconfig-secrets. The Secret's
                        label nodeconfig.dev/component must be this config's component.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                  - message: 'set both name and key, or only $delete: true'
                    rule: has(self.name) == has(self.key)
                description: |-
                  secrets gives up to 32 keys of Secrets a name, by which the component's agent
                  asks for the value. The names merge with those of other configs by priority.
                  A change of a value rolls out like an edit. Whoever may edit a component's
                  configs can obtain its secrets.
                maxProperties: 32
                type: object
                x-kubernetes-validations:
                - message: names must be 1 to 63 letters, digits, hyphens, underscores
                    or dots, and start with a letter or a digit
                  rule: self.all(name, name.matches('^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$'))
            required:
            - component
            - configName
            type: object
            x-kubernetes-map-type: atomic
            x-kubernetes-validations:
            - message: is immutable; edit the ClusterConfig instead
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
