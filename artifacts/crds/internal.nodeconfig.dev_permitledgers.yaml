---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: permitledgers.internal.nodeconfig.dev
spec:
  group: internal.nodeconfig.dev
  names:
    kind: PermitLedger
    listKind: PermitLedgerList
    plural: permitledgers
    singular: permitledger
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PermitLedger has every permit of the cluster. It is one object, written with a
          precondition, so that two leaders cannot both spend the same budget.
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
            description: spec is the permits. They are not in status, which backups
              drop.
            properties:
              formatVersion:
                description: |-
                  formatVersion is the version of the format. A server never rewrites a ledger
                  whose format is newer than its own.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              givenBack:
                description: givenBack are the nodes whose last drain timed out, oldest
                  first.
                items:
                  description: GivenBack is a node whose drain timed out.
                  properties:
                    message:
                      description: message says what was in the way.
                      type: string
                    node:
                      description: node is the node.
                      type: string
                    retryAt:
                      description: retryAt is the earliest time of the next drain.
                      format: date-time
                      type: string
                  required:
                  - node
                  - retryAt
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              "off":
                description: off says why the server cannot drain nodes, so that clients
                  can tell.
                type: string
              permits:
                description: permits has at most one entry for each node.
                items:
                  description: NodePermit is one node's share of the budget.
                  properties:
                    blocker:
                      description: blocker is what the drain waits for.
                      properties:
                        message:
                          description: message names the Pod, and the PodDisruptionBudget
                            if there is one.
                          type: string
                        reason:
                          description: reason is WaitForPods, PodDisruptionBudget,
                            PodTerminating or DrainError.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    bootID:
                      description: bootID is the node's latest boot.
                      type: string
                    boots:
                      description: boots is how many new boots have been seen.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    exempt:
                      description: exempt is true for a new node with no Pod to evict,
                        which counts against no budget.
                      type: boolean
                    grants:
                      description: grants are the components for which the node was
                        drained.
                      items:
                        description: Grant is a permit's part for one component.
                        properties:
                          attemptID:
                            description: attemptID is that of the slot that the node
                              held, if any.
                            type: string
                          component:
                            description: component is the component.
                            type: string
                          need:
                            description: need is what its agent asked for.
                            properties:
                              disruption:
                                description: disruption is what that takes.
                                type: string
                              hash:
                                description: |-
                                  hash is the config that the agent would apply or repair. With restore, it is the
                                  config that the agent would undo.
                                maxLength: 128
                                type: string
                              restore:
                                description: |-
                                  restore is set if the config has failed after it was applied, and the agent wants
                                  to go back to the one before. That needs no maintenance window.
                                type: boolean
                            required:
                            - disruption
                            - hash
                            type: object
                          state:
                            description: state is what has become of the grant.
                            enum:
                            - Offered
                            - Served
                            - Finished
                            type: string
                        required:
                        - component
                        - need
                        - state
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: id is new for every drain.
                      type: string
                    node:
                      description: node is the node.
                      type: string
                    nodeName:
                      description: nodeName is its name.
                      type: string
                    outsideWindow:
                      description: outsideWindow is true if the drain began outside
                        a window, to go back after a failure.
                      type: boolean
                    overdue:
                      description: overdue is true while the node is past its reboot
                        timeout.
                      type: boolean
                    phase:
                      description: phase is how far it has come.
                      enum:
                      - Draining
                      - Applying
                      - Soaking
                      type: string
                    rebootDeadline:
                      description: |-
                        rebootDeadline is when the node must be back, if a grant allows a reboot. It
                        starts again in each of the two new boots that a permit allows.
                      format: date-time
                      type: string
                    since:
                      description: since is when the phase began.
                      format: date-time
                      type: string
                  required:
                  - id
                  - node
                  - nodeName
                  - phase
                  - since
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the only PermitLedger is named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
