apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- config.nodeconfig.dev_clusterconfigs.yaml
- config.nodeconfig.dev_componentpolicies.yaml
- config.nodeconfig.dev_maintenancepolicies.yaml
- config.nodeconfig.dev_rolloutapprovals.yaml
- internal.nodeconfig.dev_componentreleases.yaml
- internal.nodeconfig.dev_configrevisions.yaml
- internal.nodeconfig.dev_historyrecords.yaml
- internal.nodeconfig.dev_nodereports.yaml
- internal.nodeconfig.dev_permitledgers.yaml
