# Lets an editor write only the components on which RBAC gives them the same verb.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- policy.yaml
