# The baseline's stored copies replace the aggregated API, so that the same agents,
# RBAC and priority level serve both designs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeconfigs.nodeconfig.dev
spec:
  group: nodeconfig.dev
  scope: Cluster
  names: {kind: NodeConfig, plural: nodeconfigs}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            # Otherwise managed fields would repeat every key of the config in each copy.
            x-kubernetes-map-type: atomic
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              components:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string}
                    observedHash: {type: string}
                    appliedHash: {type: string}
                    result: {type: string}
                    bootID: {type: string}
                    agentVersion: {type: string}
