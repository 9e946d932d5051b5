---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: maintenancepolicies.config.nodeconfig.dev
spec:
  group: config.nodeconfig.dev
  names:
    kind: MaintenancePolicy
    listKind: MaintenancePolicyList
    plural: maintenancepolicies
    shortNames:
    - mpol
    singular: maintenancepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.budget
      name: Budget
      type: integer
    - jsonPath: .status.permits
      name: Permits
      type: integer
    - jsonPath: .status.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.nextWindow
      name: Next Window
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
          MaintenancePolicy says when nodes may be drained and rebooted, and how many at
          once, for all components together. A node needs the consent of every policy that
          selects it. The nodes that no policy selects go one at a time, at any time. It
          belongs to the cluster's owner: editors of ClusterConfigs cannot write it.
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
            default: {}
            description: spec is the policy.
            properties:
              drainTimeoutSeconds:
                default: 1800
                description: |-
                  drainTimeoutSeconds limits the wait for those Pods and the evictions together.
                  After it the node is uncordoned, and tried again after the others.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                default: 1
                description: |-
                  maxUnavailable is the budget: a count, or a percentage of the selected nodes,
                  which rounds down but is at least 1. Nodes that hold a permit count against it,
                  and so do those that are NotReady, cordoned, or under maintenance by another tool.
                maximum: 2147483647
                minimum: -2147483648
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count of at least 1 or a percentage from 1% to
                    100%; to stop maintenance, set paused
                  rule: 'type(self) == int ? self >= 1 && self <= 2147483647 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              nodeSelector:
                description: nodeSelector selects the nodes. Omit it for every node.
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
              paused:
                description: |-
                  paused stops new permits, and ends the drains that are under way. A node whose
                  agent has been told to go ahead finishes.
                type: boolean
              rebootTimeoutSeconds:
                default: 900
                description: |-
                  rebootTimeoutSeconds is how long a node may be away for one reboot before that
                  counts as a failure.
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
              topologyKey:
                description: |-
                  topologyKey is a node label, such as a rack. The nodes that hold a permit at one
                  time have the same value of it. Nodes without the label count as one more value.
                maxLength: 317
                type: string
                x-kubernetes-validations:
                - message: must be a label key, such as topology.kubernetes.io/zone
                  rule: self == '' || !format.qualifiedName().validate(self).hasValue()
              waitForPods:
                description: |-
                  waitForPods selects Pods, in any namespace, that are never evicted. The node is
                  cordoned, and its other Pods are evicted once these have finished.
                properties:
                  matchExpressions:
                    description: matchExpressions are requirements that a Pod's labels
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
                    description: matchLabels are labels that a Pod must have, with
                      these values.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys must be label keys, such as app.kubernetes.io/name
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: 'must not be empty; put labels under matchLabels, as in
                    waitForPods: {matchLabels: {job: training}}'
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              windows:
                description: |-
                  windows are the times at which a drain may start. With none, that is always.
                  What has started finishes, and going back after a failure needs no window.
                items:
                  description: Window is a period that comes back every week.
                  properties:
                    days:
                      description: days are the days on which the window opens. Omit
                        it for every day.
                      items:
                        description: Day is a day of the week.
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    duration:
                      description: |-
                        duration is how long the window stays open, such as 4h or 1h30m, and at most
                        168h. It is elapsed time, also when the clocks change.
                      maxLength: 21
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration in hours, minutes and seconds,
                          such as 4h or 1h30m, above zero and at most 168h
                        rule: self.matches('^([0-9]{1,6}[hms]){1,3}$') && duration(self)
                          > duration('0s') && duration(self) <= duration('168h')
                    start:
                      description: |-
                        start is when the window opens on the clocks of its time zone, such as "23:00".
                        Write it in quotes.
                      pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                      type: string
                    timeZone:
                      default: UTC
                      description: |-
                        timeZone is a name from the IANA time zone database, such as Europe/Berlin. A
                        window whose zone is unknown never opens.
                      maxLength: 64
                      minLength: 1
                      type: string
                  required:
                  - duration
                  - start
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            default:
              observedGeneration: -1
            description: status says which nodes hold a permit, which wait, and for
              what.
            properties:
              budget:
                description: budget is maxUnavailable as a count.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              conditions:
                description: |-
                  conditions follow the kstatus conventions. Ready: the object has its effect.
                  Reconciling: it is on its way. Stalled: it has a mistake.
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
              nextWindow:
                description: nextWindow is when a window next opens.
                format: date-time
                type: string
              nodes:
                description: nodes is how many nodes the policy selects.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              observedGeneration:
                description: |-
                  observedGeneration is the generation that this status describes. It is -1
                  until the reconciler has seen the object, so that GitOps tools wait.
                format: int64
                maximum: 9223372036854774784
                minimum: -9223372036854774784
                type: integer
              permitNodes:
                description: permitNodes describes the first 20 nodes that hold a
                  permit. The reason is the phase.
                items:
                  description: MaintenanceNode is one node in the status of a MaintenancePolicy.
                  properties:
                    message:
                      description: message explains it to a person.
                      type: string
                    name:
                      description: name is the name of the Node.
                      type: string
                    reason:
                      description: reason is a word in CamelCase for the node's state.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              permits:
                description: permits is how many of the nodes hold a permit.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              unavailable:
                description: unavailable is how many others count against the budget.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              unavailableNodes:
                description: unavailableNodes describes the first 20 others that count
                  against the budget.
                items:
                  description: MaintenanceNode is one node in the status of a MaintenancePolicy.
                  properties:
                    message:
                      description: message explains it to a person.
                      type: string
                    name:
                      description: name is the name of the Node.
                      type: string
                    reason:
                      description: reason is a word in CamelCase for the node's state.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              waiting:
                description: waiting is how many nodes need a permit and hold none.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              waitingNodes:
                description: waitingNodes describes the first 20 nodes that wait.
                items:
                  description: MaintenanceNode is one node in the status of a MaintenancePolicy.
                  properties:
                    message:
                      description: message explains it to a person.
                      type: string
                    name:
                      description: name is the name of the Node.
                      type: string
                    reason:
                      description: reason is a word in CamelCase for the node's state.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
