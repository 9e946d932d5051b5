# The server and the agent share one image.
image:
  repository: nodeconfig
  # The default is the chart's appVersion.
  tag: ""
  # For example sha256:0123... It is used instead of the tag.
  digest: ""
  pullPolicy: ""
  # Names of Secrets in nodeconfig-system and, for the agent, in nodeconfig-agents.
  pullSecrets: []

# Under server and agent, maps are merged into those of the manifests and lists are added
# to theirs. A variable in env replaces one of the same name, and an affinity replaces the
# one of the host-network overlay.
server:
  replicas: 2
  extraArgs: []
  env: []
  resources: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

agent:
  # Runs the agent on every node, as a privileged DaemonSet.
  enabled: false
  # The agent's file, as a map or as text (--set-file agent.config=agent.yaml). The default
  # is files/agent-file.yaml, which makes editors of the component "host" root on the nodes.
  config: ""
  # More files for the agent's directory, such as templates, by name.
  files: {}
  extraArgs: []
  env: []
  resources: {}
  nodeSelector: {}
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# The namespaces whose Pods expressions see, with the pods overlay. They must exist.
podNamespaces: [default]

# With the own-certificate overlay, give the CA here or have cert-manager inject it.
apiService:
  # In PEM (--set-file apiService.caBundle=ca.crt).
  caBundle: ""
  annotations: {}

# Added to every object, for example for a Prometheus that selects rules by label.
# app.kubernetes.io/name and app.kubernetes.io/part-of cannot be set.
commonLabels: {}

# `make generate` writes the rest of this file from artifacts/components.
overlays:
  # Writes the server's audit log to its standard output, under policy.yaml.
  audit: false
  # Gives the startup taint a key that Cluster Autoscaler recognises with no flag of its own.
  cluster-autoscaler: false
  # Runs the server on the control-plane nodes' own network, for clusters whose pod network does not work until nodeconfig has configured it.
  host-network: false
  # Lets an agent that runs as a system service use its kubelet's credentials.
  kubelet-credentials: false
  # Lets the reconciler cordon and drain nodes, for changes that need a drain or a reboot.
  maintenance: false
  # Has the Prometheus Operator scrape the server and load its alerts, and offers the dashboard to Grafana's sidecar.
  monitoring: false
  # Serves the certificate in the Secret nodeconfig-tls, which you provide, for the name nodeconfig.nodeconfig-system.svc.
  own-certificate: false
  # Lets expressions see the Pods of the default namespace.
  pods: false
  # Lets the reconciler remove the taint nodeconfig.dev/unconfigured from configured nodes.
  startup-taint: false
  # Lets an editor write only the components on which RBAC gives them the same verb.
  teams: false
