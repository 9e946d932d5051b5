---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: componentreleases.internal.nodeconfig.dev
spec:
  group: internal.nodeconfig.dev
  names:
    kind: ComponentRelease
    listKind: ComponentReleaseList
    plural: componentreleases
    singular: componentrelease
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.established
      name: Established
      type: boolean
    - jsonPath: .spec.rollouts[0].phase
      name: Rollout
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ComponentRelease says which revisions of a component's configs each node has
          been given. It has the component's name. One write to it releases several
          configs together.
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
            description: spec is the release state. It is not in status, which backups
              drop.
            properties:
              established:
                description: |-
                  established is true once the first rollout has finished. Until then, the
                  component is not listed on nodes that the rollout has not reached.
                type: boolean
              formatVersion:
                description: |-
                  formatVersion is the version of the format, or 1 if it is omitted. A server
                  neither serves nor rewrites a release whose format is newer than its own.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              heldAttempts:
                additionalProperties:
                  format: int32
                  maximum: 2147483647
                  minimum: -2147483648
                  type: integer
                description: |-
                  heldAttempts has each config's attempt while the first rollout is held
                  because it would change what agents have applied.
                type: object
              leftByRevert:
                description: |-
                  leftByRevert are the configs whose previous revision was left by a revert.
                  Going back to it again is an ordinary rollout.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              nodeChanges:
                description: nodeChanges is set while the policy is Gradual.
                properties:
                  attempts:
                    additionalProperties:
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    description: attempts has the attempt of each config whose attempt
                      is not 0.
                    type: object
                  disruptive:
                    description: |-
                      disruptive are the changes for which a node has needed a permit. Their slots go
                      only to nodes that can get one.
                    items:
                      description: DisruptiveChange is a node change that needs a
                        permit.
                      properties:
                        configs:
                          description: configs are those that the nodes gain or lose,
                            if they are known.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        revisionSet:
                          description: revisionSet is what the nodes change to.
                          type: string
                      required:
                      - revisionSet
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  lastOpened:
                    description: lastOpened is when slots were last opened. It spaces
                      the writes.
                    format: date-time
                    type: string
                  retrying:
                    description: retrying are nodes that failed before an attempt
                      rose, and wait for a new slot.
                    items:
                      description: |-
                        NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                        nodes small, and distinguishes a re-created Node from an earlier one of the
                        same name.
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  trials:
                    description: trials are the results of revision sets that have
                      not proved themselves.
                    items:
                      description: Trial is what has become of the first nodes that
                        tried a revision set.
                      properties:
                        failed:
                          description: failed are the nodes that failed.
                          items:
                            description: |-
                              NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                              nodes small, and distinguishes a re-created Node from an earlier one of the
                              same name.
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        failures:
                          description: failures describe the first of them.
                          items:
                            description: NodeFailure says how a node failed. It is
                              kept after the Node is deleted.
                            properties:
                              duringRollback:
                                description: duringRollback is true if the node failed
                                  on the stable revisions.
                                type: boolean
                              message:
                                description: message is the agent's message, or describes
                                  the failure that the rollout detected.
                                type: string
                              nodeName:
                                description: nodeName is the name of the node.
                                type: string
                              reason:
                                description: reason is the agent's reason, or NodeTimeout
                                  or NodeNotReady.
                                type: string
                              time:
                                description: time is when the agent reported the failure,
                                  or when the rollout detected it.
                                format: date-time
                                type: string
                            required:
                            - nodeName
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        halted:
                          description: halted is true once more nodes have failed
                            than maxFailures allows.
                          type: boolean
                        revisionSet:
                          description: revisionSet is what they tried.
                          type: string
                        succeeded:
                          description: |-
                            succeeded is true once a node has removed the component. It is used only for
                            the empty set, which nodes that never had the component cannot prove.
                          type: boolean
                      required:
                      - revisionSet
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  unanswered:
                    description: unanswered are the slots that NotReady nodes let
                      time out.
                    items:
                      description: |-
                        UnansweredSlot keeps a NotReady node from getting the same slot again, until it
                        is Ready or its agent reports.
                      properties:
                        node:
                          description: node is the node.
                          type: string
                        revisionSet:
                          description: revisionSet is what the slot was given for.
                          type: string
                        since:
                          description: since is when the slot timed out.
                          format: date-time
                          type: string
                      required:
                      - node
                      - revisionSet
                      - since
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  waves:
                    description: waves are the open slots.
                    items:
                      description: NodeChangeWave is a wave of nodes that make the
                        same change.
                      properties:
                        attemptID:
                          description: attemptID is what the nodes' agents must echo.
                          type: string
                        behind:
                          description: |-
                            behind is true for slots whose nodes had an earlier change or a repair still to
                            make. If they need a permit, that says nothing about this change.
                          type: boolean
                        canary:
                          description: canary is true for the slots of canaries.
                          type: boolean
                        configs:
                          description: |-
                            configs are those that the nodes gain or lose, whose rollout settings apply.
                            It is empty if they are not known, and then the settings of all configs apply.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        inherited:
                          description: |-
                            inherited is true for slots from before a takeover or a failure. They count
                            against the budget, but do not decide whether the rollout succeeds.
                          type: boolean
                        nodes:
                          additionalProperties:
                            type: string
                          description: nodes maps each node to a prefix of the hash
                            that it was given.
                          type: object
                        notReady:
                          description: notReady is true for slots whose nodes were
                            NotReady already.
                          type: boolean
                        overdue:
                          description: |-
                            overdue is true once the nodes have timed out or turned NotReady. They keep
                            their slots, because an agent that comes back has no other way to ask for one.
                            Such slots count only against nodes that wait for the same revision set.
                          type: boolean
                        revisionSet:
                          description: revisionSet is what the slots were given for.
                          type: string
                        revisionSets:
                          additionalProperties:
                            description: RevisionSet is a short digest of the revisions
                              that select a node.
                            type: string
                          description: revisionSets has what each slot of a rollout
                            was given for, under a Gradual policy.
                          type: object
                        since:
                          description: since is when the slots opened or, once they
                            have succeeded or become overdue, when they did.
                          format: date-time
                          type: string
                        succeeded:
                          description: succeeded is true once the nodes have reported
                            success and only have to stay healthy.
                          type: boolean
                        suspended:
                          description: |-
                            suspended is true while the nodes wait for a permit, or are down for one. The
                            timeout starts again afterwards.
                          type: boolean
                        unbudgeted:
                          description: unbudgeted is true for the slots of new nodes,
                            which count against no budget.
                          type: boolean
                      required:
                      - attemptID
                      - nodes
                      - revisionSet
                      - since
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              permits:
                additionalProperties:
                  description: ReleasedPermit is a release's answer to a grant.
                  properties:
                    declined:
                      description: declined is true if the node no longer needed the
                        permit, which is then never served.
                      type: boolean
                    disruption:
                      description: disruption repeats that of the need.
                      type: string
                    hash:
                      description: hash repeats that of the need.
                      type: string
                    id:
                      description: id is new for every drain. The agent echoes it
                        in status as observedPermitID.
                      type: string
                  required:
                  - disruption
                  - hash
                  - id
                  type: object
                description: |-
                  permits are the answers to the PermitLedger's grants for this component. They are
                  here so that serving a permit and taking a slot back cannot both succeed.
                type: object
              policy:
                description: |-
                  policy is a copy of the spec of the ComponentPolicy. Only this copy has any
                  effect, so the gates stay closed if the ComponentPolicy is lost.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              previous:
                additionalProperties:
                  type: string
                description: previous has the revision of each config that was stable
                  before that.
                type: object
                x-kubernetes-map-type: atomic
              rollouts:
                description: |-
                  rollouts are the unfinished and the failed rollouts, in the order in which
                  they run. A config belongs to at most one.
                items:
                  description: Rollout moves nodes to new revisions of one or more
                    configs.
                  properties:
                    affected:
                      description: |-
                        affected is how many nodes had to change when the rollout began. Percentages
                        refer to it.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    ahead:
                      description: ahead are nodes that were reached out of order,
                        such as canaries.
                      items:
                        description: |-
                          NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                          nodes small, and distinguishes a re-created Node from an earlier one of the
                          same name.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    attempts:
                      additionalProperties:
                        format: int32
                        maximum: 2147483647
                        minimum: -2147483648
                        type: integer
                      description: attempts has each config's attempt when the rollout
                        failed.
                      type: object
                    deferred:
                      description: |-
                        deferred are nodes that the rollout has not reached, wherever the watermark is.
                        Their slots were taken back, or they could get no permit in their turn.
                      items:
                        description: |-
                          NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                          nodes small, and distinguishes a re-created Node from an earlier one of the
                          same name.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    disruptive:
                      description: |-
                        disruptive is true once a node has needed a permit for this change. Slots then go
                        only to nodes that can get one.
                      type: boolean
                    emptySince:
                      description: |-
                        emptySince is when the last affected node left, before any had succeeded. The
                        rollout then waits a few seconds, in case the nodes are being re-created.
                      format: date-time
                      type: string
                    failed:
                      description: failed are the nodes that failed while they held
                        a slot.
                      items:
                        description: |-
                          NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                          nodes small, and distinguishes a re-created Node from an earlier one of the
                          same name.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    failures:
                      description: failures describe the first 20 of them.
                      items:
                        description: NodeFailure says how a node failed. It is kept
                          after the Node is deleted.
                        properties:
                          duringRollback:
                            description: duringRollback is true if the node failed
                              on the stable revisions.
                            type: boolean
                          message:
                            description: message is the agent's message, or describes
                              the failure that the rollout detected.
                            type: string
                          nodeName:
                            description: nodeName is the name of the node.
                            type: string
                          reason:
                            description: reason is the agent's reason, or NodeTimeout
                              or NodeNotReady.
                            type: string
                          time:
                            description: time is when the agent reported the failure,
                              or when the rollout detected it.
                            format: date-time
                            type: string
                        required:
                        - nodeName
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: id is what an approval names.
                      type: string
                    layers:
                      description: |-
                        layers are the revisions that nodes keep, from before a takeover or a failure,
                        until the rollout reaches them.
                      items:
                        description: Layer is a set of revisions that some nodes keep
                          until a rollout reaches them.
                        properties:
                          nodes:
                            description: nodes are the nodes that have them.
                            items:
                              description: |-
                                NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                                nodes small, and distinguishes a re-created Node from an earlier one of the
                                same name.
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          revisions:
                            additionalProperties:
                              type: string
                            description: revisions overlay the stable ones.
                            type: object
                            x-kubernetes-map-type: atomic
                          untried:
                            description: |-
                              untried are the old and new revisions that were meant only for stages that had not
                              started. A node that one of them selects, after a relabel, is no longer in the layer.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - nodes
                        - revisions
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    phase:
                      description: phase is the state of the rollout.
                      enum:
                      - Advancing
                      - RollingBack
                      - RolledBack
                      - Halted
                      type: string
                    recovering:
                      description: recovering are nodes that failed before a takeover
                        or a rollback. They go first.
                      items:
                        description: |-
                          NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                          nodes small, and distinguishes a re-created Node from an earlier one of the
                          same name.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    removed:
                      description: removed is true once one of them has removed the
                        component, under a Gradual policy.
                      type: boolean
                    returning:
                      description: |-
                        returning are the configs that go back to their stable revision while a revert
                        was taking nodes off it. The rollout then has canaries like any other.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    sawAgent:
                      description: |-
                        sawAgent is true once an affected node has had an agent. The rollout then does
                        not finish without a success.
                      type: boolean
                    stage:
                      description: |-
                        stage is the index of the current stage. The rollout has reached all nodes of
                        the stages before it, and the watermark is within it.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    stages:
                      description: stages divide the nodes, if the policy had stages
                        when the rollout began.
                      items:
                        description: RolloutStage is one stage of one rollout.
                        properties:
                          affected:
                            description: affected is how many nodes had to change
                              when the stage began.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          failed:
                            description: failed is how many of them failed.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                          finishedAt:
                            description: finishedAt is when the stage finished, if
                              it affected any node.
                            format: date-time
                            type: string
                          nodes:
                            description: |-
                              nodes were in the stage when the rollout began. A relabel can move one of them
                              to a later stage, but not to an earlier one.
                            items:
                              description: |-
                                NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                                nodes small, and distinguishes a re-created Node from an earlier one of the
                                same name.
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          revisions:
                            description: |-
                              revisions are the old and new revisions of the rollout's configs that selected
                              one of those nodes.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          sawAgent:
                            description: sawAgent is true once an affected node of
                              the stage has had an agent.
                            type: boolean
                          spec:
                            description: |-
                              spec is the stage of the ComponentPolicy. It has no name in the stage of the
                              nodes that no other selects.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          started:
                            description: started is true once the stage's wait and
                              approval are behind it.
                            type: boolean
                          succeeded:
                            description: succeeded is how many of them were healthy
                              when they released their slot.
                            format: int32
                            maximum: 2147483647
                            minimum: -2147483648
                            type: integer
                        required:
                        - spec
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    startedAt:
                      description: startedAt is when the rollout began. No decision
                        depends on it.
                      format: date-time
                      type: string
                    succeeded:
                      description: succeeded is how many nodes were healthy when they
                        released their slot.
                      format: int32
                      maximum: 2147483647
                      minimum: -2147483648
                      type: integer
                    target:
                      additionalProperties:
                        type: string
                      description: target has the revision that each config of the
                        rollout should reach.
                      type: object
                      x-kubernetes-map-type: atomic
                    topology:
                      additionalProperties:
                        items:
                          description: |-
                            NodeID is a short digest of a Node's UID. It keeps a release of thousands of
                            nodes small, and distinguishes a re-created Node from an earlier one of the
                            same name.
                          type: string
                        type: array
                      description: |-
                        topology groups the rollout's nodes by the value that the label had when the
                        rollout began, so that a relabel moves no node across the watermark.
                      type: object
                    topologyKey:
                      description: topologyKey is the node label that orders the nodes.
                      type: string
                    watermark:
                      description: |-
                        watermark is how far the rollout has come in its node order. It has reached
                        the nodes up to this point, which means that they have the target or, in a
                        rollback, the stable revisions.
                      type: string
                    waves:
                      description: waves are the open slots.
                      items:
                        description: Wave is a set of slots that opened, or succeeded,
                          together.
                        properties:
                          attemptID:
                            description: attemptID is what the nodes' agents must
                              echo.
                            type: string
                          behind:
                            description: |-
                              behind is true for slots whose nodes had an earlier change or a repair still to
                              make. If they need a permit, that says nothing about this change.
                            type: boolean
                          canary:
                            description: canary is true for the slots of canaries.
                            type: boolean
                          inherited:
                            description: |-
                              inherited is true for slots from before a takeover or a failure. They count
                              against the budget, but do not decide whether the rollout succeeds.
                            type: boolean
                          nodes:
                            additionalProperties:
                              type: string
                            description: nodes maps each node to a prefix of the hash
                              that it was given.
                            type: object
                          notReady:
                            description: notReady is true for slots whose nodes were
                              NotReady already.
                            type: boolean
                          revisionSets:
                            additionalProperties:
                              description: RevisionSet is a short digest of the revisions
                                that select a node.
                              type: string
                            description: revisionSets has what each slot of a rollout
                              was given for, under a Gradual policy.
                            type: object
                          since:
                            description: since is when the slots opened or, once they
                              have succeeded or become overdue, when they did.
                            format: date-time
                            type: string
                          succeeded:
                            description: succeeded is true once the nodes have reported
                              success and only have to stay healthy.
                            type: boolean
                          suspended:
                            description: |-
                              suspended is true while the nodes wait for a permit, or are down for one. The
                              timeout starts again afterwards.
                            type: boolean
                        required:
                        - attemptID
                        - nodes
                        - since
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - phase
                  - target
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              silent:
                description: |-
                  silent lists up to 20 nodes that did not report during a rollout that still
                  finished. A node stays listed until it reports.
                items:
                  description: NodeFailure says how a node failed. It is kept after
                    the Node is deleted.
                  properties:
                    duringRollback:
                      description: duringRollback is true if the node failed on the
                        stable revisions.
                      type: boolean
                    message:
                      description: message is the agent's message, or describes the
                        failure that the rollout detected.
                      type: string
                    nodeName:
                      description: nodeName is the name of the node.
                      type: string
                    reason:
                      description: reason is the agent's reason, or NodeTimeout or
                        NodeNotReady.
                      type: string
                    time:
                      description: time is when the agent reported the failure, or
                        when the rollout detected it.
                      format: date-time
                      type: string
                  required:
                  - nodeName
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              stable:
                additionalProperties:
                  type: string
                description: stable has the revision of each config that last finished
                  rolling out.
                type: object
                x-kubernetes-map-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
