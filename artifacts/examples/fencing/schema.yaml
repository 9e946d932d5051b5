apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: fencing-schema
spec:
  component: fencing
  schema:
    type: object
    properties:
      classes:
        type: object
        default: {}
        additionalProperties:
          type: object
          required: [provisioner, parameters, secrets]
          properties:
            provisioner:
              type: string
              maxLength: 63
              pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
            # The driver gets all of these. It decides what they mean.
            parameters:
              type: object
              additionalProperties: {type: string}
            # Each value names an entry of spec.secrets, so a key in plain text is held.
            secrets:
              type: object
              additionalProperties:
                type: object
                required: [$secret]
                properties:
                  $secret: {type: string}
  rollout:
    canarySeconds: 1
    maxUnavailable: 100%
