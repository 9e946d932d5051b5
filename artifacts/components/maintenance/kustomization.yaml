# Lets the reconciler cordon and drain nodes, for changes that need a drain or a reboot.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
