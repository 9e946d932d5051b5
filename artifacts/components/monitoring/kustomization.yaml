# Has the Prometheus Operator scrape the server and load its alerts, and offers the
# dashboard to Grafana's sidecar. The operator's CRDs must be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- servicemonitor.yaml
- prometheusrule.yaml
configMapGenerator:
- name: nodeconfig-dashboard
  namespace: nodeconfig-system
  files: [nodeconfig.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      app.kubernetes.io/part-of: nodeconfig
      grafana_dashboard: "1"
