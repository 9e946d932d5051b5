---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: historyrecords.internal.nodeconfig.dev
spec:
  group: internal.nodeconfig.dev
  names:
    kind: HistoryRecord
    listKind: HistoryRecordList
    plural: historyrecords
    singular: historyrecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.time
      name: Written
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HistoryRecord has changes in what a batch of nodes ran. Read it with `kubectl
          nodeconfig history`. Records are named by consecutive numbers, so that two
          leaders cannot both write the next one, and a lost one is noticed.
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
            description: spec is the changes. They are not in status, which backups
              drop.
            properties:
              changes:
                description: changes is a table with one row for each change, as JSON
                  columns compressed with gzip.
                format: byte
                type: string
              formatVersion:
                description: formatVersion is the version of the format, or 1 if it
                  is omitted.
                format: int32
                maximum: 2147483647
                minimum: -2147483648
                type: integer
              partial:
                description: partial is true if later records may have changes from
                  before time.
                type: boolean
              pruned:
                description: pruned is set in the record with which older ones expired.
                properties:
                  record:
                    description: record is the number of the last record that has
                      expired.
                    format: int64
                    maximum: 9223372036854774784
                    minimum: 0
                    type: integer
                  time:
                    description: time is when that record was made.
                    format: date-time
                    type: string
                required:
                - record
                - time
                type: object
              time:
                description: |-
                  time is when the record was made. Every change before it is in this record or
                  an earlier one, unless partial is true.
                format: date-time
                type: string
            required:
            - changes
            - time
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a HistoryRecord is named by its number, in ten digits
          rule: self.metadata.name.matches('^[0-9]{10}$')
    served: true
    storage: true
    subresources: {}
