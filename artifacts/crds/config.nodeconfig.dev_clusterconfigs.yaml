---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: clusterconfigs.config.nodeconfig.dev
spec:
  group: config.nodeconfig.dev
  names:
    kind: ClusterConfig
    listKind: ClusterConfigList
    plural: clusterconfigs
    shortNames:
    - ccfg
    singular: clusterconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.component
      name: Component
      type: string
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.nodes.selected
      name: Nodes
      type: integer
    - jsonPath: .status.nodes.updated
      name: Updated
      type: integer
    - jsonPath: .status.nodes.failed
      name: Failed
      priority: 1
      type: integer
    - jsonPath: .status.nodes.blocked
      name: Blocked
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.updateRevision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ClusterConfig is a piece of configuration for one component on a set of
          nodes. The configs of a component that select a node are merged into that
          node's NodeConfig. An edit or a deletion is checked first, and then reaches
          the nodes gradually.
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
          spec:
            description: spec says what to configure, on which nodes, and how to roll
              changes out.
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
              priority:
                default: 0
                description: |-
                  priority decides between configs that set the same path on a node: the
                  higher one wins. Different values at equal priority are a conflict.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              rollout:
                default: {}
                description: |-
                  rollout says how changes reach the nodes. An edit of it creates no revision,
                  and also applies to a rollout in progress.
                properties:
                  attempt:
                    default: 0
                    description: attempt is a counter. Raise it to try a failed revision
                      again.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  canaryNodes:
                    default: 1
                    description: canaryNodes is how many nodes go first. 0 means no
                      canary.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  canarySeconds:
                    default: 60
                    description: |-
                      canarySeconds is how long the canaries must stay healthy before any other
                      node starts.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  failurePolicy:
                    default: Rollback
                    description: |-
                      failurePolicy says what happens when the revision has failed. Rollback
                      returns every node to the stable revision, and Halt stops where it is.
                    enum:
                    - Rollback
                    - Halt
                    type: string
                  maxFailures:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 0
                    description: |-
                      maxFailures is how many nodes may fail before the revision has failed: a
                      count, or a percentage of the affected nodes, which rounds down.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count of at least 0 or a percentage from
                        0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 2147483647 :
                        self.matches(''^(100|[1-9]?[0-9])%$'')'
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 10%
                    description: |-
                      maxUnavailable is how many nodes may be changing at once: a count, or a
                      percentage of the affected nodes, which rounds down but is at least 1.
                    maximum: 2147483647
                    minimum: -2147483648
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a count of at least 1 or a percentage from
                        1% to 100%; to stop a rollout, set paused
                      rule: 'type(self) == int ? self >= 1 && self <= 2147483647 :
                        self.matches(''^(100|[1-9][0-9]?)%$'')'
                  minReadySeconds:
                    default: 0
                    description: |-
                      minReadySeconds is how long a node keeps its slot after it has succeeded. A
                      failure in that time still counts.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  nodeTimeoutSeconds:
                    default: 300
                    description: |-
                      nodeTimeoutSeconds is how long a node may take to report before it counts as
                      failed. The timer restarts after an outage of the API.
                    format: int32
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                  paused:
                    default: false
                    description: |-
                      paused keeps further nodes from starting, and lets other rollouts go first.
                      Nodes that have started still finish.
                    type: boolean
                  topologyKey:
                    default: ""
                    description: |-
                      topologyKey is a node label. The rollout finishes one value of it before it
                      starts the next, in alphabetical order; nodes without the label go last. A
                      rollout keeps the key that it started with.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a label key, such as topology.kubernetes.io/zone
                      rule: self == '' || !format.qualifiedName().validate(self).hasValue()
                type: object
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
            type: object
            x-kubernetes-validations:
            - message: 'set spec.config or spec.schema; for a config that is empty
                on purpose, write config: {}'
              rule: has(self.config) || has(self.schema) || has(self.secrets)
          status:
            default:
              observedGeneration: -1
            description: status reports the progress of the rollout, and what blocks
              it.
            properties:
              conditions:
                description: |-
                  conditions follow the kstatus conventions. Ready: the current spec has
                  finished rolling out, and no selected node is blocked or failing. Reconciling:
                  the rollout is waiting or in progress. Stalled: the spec is held or its
                  rollout has failed. Conflicted: see conflicts.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      maximum: 9223372036854774784
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              conflicts:
                description: conflicts are the paths on which this config and another
                  disagree, at most 20.
                items:
                  description: Conflict is a path on which two configs of equal priority
                    disagree.
                  properties:
                    clusterConfigName:
                      description: clusterConfigName is the other config.
                      type: string
                    nodeCount:
                      description: nodeCount is the number of nodes on which the two
                        configs disagree.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    path:
                      description: |-
                        path is a JSON Pointer into the config. It is empty when the two configs
                        have different schemas, and spec.secrets.NAME when they disagree on a secret.
                      type: string
                    sampleNodeNames:
                      description: sampleNodeNames are up to 10 of those nodes.
                      items:
                        type: string
                      maxItems: 10
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - clusterConfigName
                  - nodeCount
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              failures:
                description: |-
                  failures are nodes that failed in the latest rollout or report a failure
                  now, at most 20.
                items:
                  description: Failure is a node on which a revision failed.
                  properties:
                    message:
                      description: message is the agent's message, or describes the
                        failure that the rollout detected.
                      type: string
                    nodeName:
                      description: nodeName is the name of the node.
                      type: string
                    outdated:
                      description: |-
                        outdated is true if the node has been given another config since, and its agent
                        has not yet reported on that one.
                      type: boolean
                    reason:
                      description: reason is the agent's reason, or NodeTimeout, NodeNotReady,
                        AgentLost or NotRestored.
                      type: string
                    revision:
                      description: |-
                        revision is the revision that the node had been given. It is empty when the
                        config was being withdrawn.
                      type: string
                    time:
                      description: |-
                        time is when the agent reported the failure, or when the rollout detected it. It
                        is omitted for NotRestored, and for a failure that an earlier release recorded.
                      format: date-time
                      type: string
                  required:
                  - nodeName
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: nodes counts the nodes that the current spec selects.
                properties:
                  blocked:
                    description: blocked is the number of selected nodes for which
                      the component cannot be rendered.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  failed:
                    description: failed is how many nodes failed in the latest rollout
                      or report a failure now.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  inFlight:
                    description: inFlight is how many nodes hold a slot in this config's
                      rollout, or to gain or lose the config.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  selected:
                    description: selected is how many nodes the current spec selects.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  unreported:
                    description: unreported is how many selected nodes have no agent
                      for the component.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                  updated:
                    description: |-
                      updated is how many of them have been given the current spec, and neither hold
                      nor wait for a slot. For a deleted config, it is how many nodes no longer have it.
                    format: int32
                    maximum: 2147483647
                    minimum: -2147483648
                    type: integer
                type: object
              observedGeneration:
                description: |-
                  observedGeneration is the generation that this status describes. It is -1
                  until the reconciler has seen the config, so that GitOps tools wait.
                format: int64
                maximum: 9223372036854774784
                minimum: -9223372036854774784
                type: integer
              permits:
                description: |-
                  permits are the config's nodes that hold a permit, and then those that wait for
                  one, at most 20.
                items:
                  description: NodePermitStatus is a node that holds a permit for
                    a change, or waits for one.
                  properties:
                    message:
                      description: message says what the node waits for.
                      type: string
                    nodeName:
                      description: nodeName is the name of the node.
                      type: string
                    phase:
                      description: phase is the phase of the node's permit. It is
                        empty while the node waits for one.
                      type: string
                    reason:
                      description: reason says in one word why the node has no permit
                        yet.
                      type: string
                    until:
                      description: until is when the wait ends or the phase times
                        out, if that is known.
                      format: date-time
                      type: string
                  required:
                  - nodeName
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              rolloutID:
                description: |-
                  rolloutID identifies the config's unfinished rollout, for a RolloutApproval.
                  Every edit and every retry makes a new one.
                type: string
              stableRevision:
                description: stableRevision is the last revision that finished rolling
                  out.
                type: string
              stage:
                description: stage is the stage of the ComponentPolicy that the rollout
                  is in, or waits to start.
                type: string
              updateRevision:
                description: updateRevision is the revision made from the current
                  spec.
                type: string
              waitingUntil:
                description: |-
                  waitingUntil is when the stage's wait ends, or when the next window opens, of the
                  stage or for maintenance.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be at most 63 characters; choose a shorter name
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
