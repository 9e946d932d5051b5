# An example to copy. Install nodeconfig first: it creates the namespace and the
# ServiceAccount. Set the image here, and list your components in agent.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- daemonset.yaml
# These two have no namespace. Leave them out if agent.yaml has no component "host".
- host-schema.yaml
- host-policy.yaml
# The agent reads its file once. The generated name changes with the content, so
# an edit restarts the agents one node at a time.
configMapGenerator:
- name: nodeconfig-agent
  namespace: nodeconfig-agents
  files: [agent.yaml]
images:
- name: nodeconfig
  newTag: dev
