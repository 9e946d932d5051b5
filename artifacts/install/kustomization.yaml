apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/part-of: nodeconfig
resources:
- ../crds
- namespaces.yaml
- quotas.yaml
- rbac-server.yaml
- rbac-secrets.yaml
- rbac-users.yaml
- flowcontrol.yaml
- deployment.yaml
- apiservice.yaml
