---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodereports.internal.nodeconfig.dev
spec:
  group: internal.nodeconfig.dev
  names:
    kind: NodeReport
    listKind: NodeReportList
    plural: nodereports
    singular: nodereport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeReport stores what one node's agents wrote to the status of their
          NodeConfig. It is named by the Node's UID and owned by the Node, so a
          re-created Node starts without one whether or not the old one was
          garbage-collected.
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
            description: spec is the reports. They are not in status, which backups
              drop.
            properties:
              applied:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: |-
                  applied has, by component, the ClusterConfigs from which the config that the
                  node runs was merged. It tells which configs a relabelled node loses. A
                  component is missing if that is not known.
                type: object
              changes:
                additionalProperties:
                  description: |-
                    ChangeLog is the number of changes so far, the Unix time of the latest, and the
                    seconds that a few states before it lasted, newest first. It is a bare list
                    because every report repeats it.
                  items:
                    format: int64
                    maximum: 9223372036854774784
                    minimum: -9223372036854774784
                    type: integer
                  type: array
                  x-kubernetes-list-type: atomic
                description: |-
                  changes has, by component, when the result, its reason or a hash last changed.
                  It shows whether the history has missed a change.
                type: object
              components:
                description: components are the agents' reports.
                items:
                  description: ComponentStatus is one agent's report.
                  properties:
                    agentVersion:
                      description: |-
                        agentVersion is the version of the program that wrote this entry: up to 128
                        printable ASCII characters without spaces. It is only informational.
                      maxLength: 128
                      type: string
                    appliedHash:
                      description: |-
                        appliedHash is the hash of what the node runs now. After a failure that is
                        the last good config.
                      type: string
                    bootID:
                      description: |-
                        bootID is the boot in which the result was produced, as in the Node's
                        status.nodeInfo.bootID. A report without one is valid for every boot.
                      type: string
                    details:
                      description: 'details are facts that the agent discovered: any
                        JSON object up to 16 KiB.'
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    drift:
                      description: |-
                        drift lists where the node differs from the config that the agent applied or
                        observes, at most 20 differences. An empty list means that the agent compared
                        and found none; an agent that does not compare leaves the field out. Drift is
                        not a failure: it changes neither the result nor a rollout. If a node's reports
                        would be too large to store, the server leaves out diffs, and then differences.
                      items:
                        description: Difference is one way in which a node differs
                          from its config.
                        properties:
                          diff:
                            description: |-
                              diff shows the difference in content as a unified diff, in at most 2 KiB.
                              Everyone who may read the NodeConfig sees it, so it must hold no secret.
                            type: string
                          message:
                            description: message says how it differs, in at most 512
                              bytes.
                            type: string
                          resource:
                            description: resource names what differs, such as file:/etc/motd,
                              in at most 512 bytes.
                            type: string
                        required:
                        - resource
                        type: object
                      maxItems: 20
                      type: array
                      x-kubernetes-list-type: atomic
                    heartbeats:
                      description: |-
                        heartbeats is true if the agent sends heartbeats for this component. Only such
                        an agent is ever marked lost.
                      type: boolean
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is when the result, or the hash or attempt that it is
                        about, last changed. The server sets it.
                      format: date-time
                      type: string
                    lostSince:
                      description: |-
                        lostSince is when the server found that the agent's heartbeats had stopped. The
                        other fields are then the agent's last report. The server sets it, and removes
                        it when the agent returns.
                      format: date-time
                      type: string
                    message:
                      description: message explains the result to a person, in at
                        most 1 KiB.
                      type: string
                    name:
                      description: name is the component that the agent handles, a
                        DNS label.
                      type: string
                    needs:
                      description: |-
                        needs is set while the agent waits for a permit, and has changed nothing. It
                        answers no attempt: the other fields are still about the earlier config.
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
                    observedAttemptID:
                      description: observedAttemptID repeats the attemptID that result
                        is about.
                      type: string
                    observedHash:
                      description: |-
                        observedHash is the hash of the config that result is about. It is required
                        with a result.
                      type: string
                    observedPermitID:
                      description: |-
                        observedPermitID repeats the ID of the latest permit that the agent has finished
                        with, whether it used that permit or not.
                      maxLength: 128
                      type: string
                    reason:
                      description: |-
                        reason is a word in CamelCase for the cause of a failure, such as
                        HealthCheckFailed.
                      type: string
                    repairs:
                      description: repairs is how many differences the agent has corrected
                        on this node.
                      format: int64
                      maximum: 9223372036854774784
                      minimum: 0
                      type: integer
                    reportedBy:
                      description: |-
                        reportedBy is the authenticated user who last changed this entry. The server
                        sets it.
                      type: string
                    result:
                      description: result is the outcome for observedHash. It is empty
                        until there is one.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              managers:
                description: managers are the NodeConfig's managed fields, which server-side
                  apply needs.
                items:
                  description: |-
                    FieldManager is a managed-fields entry of a NodeConfig's status, without the
                    parts that are the same in all of them.
                  properties:
                    fields:
                      description: fields are the fields that it owns, in the FieldsV1
                        format.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: name is the field manager.
                      type: string
                    operation:
                      description: operation is Apply or Update.
                      type: string
                    time:
                      description: time is when the manager last changed a field.
                      format: date-time
                      type: string
                  required:
                  - fields
                  - operation
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodeName:
                description: nodeName is the name of the Node.
                type: string
            required:
            - nodeName
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
