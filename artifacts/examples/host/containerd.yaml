apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: host-containerd
spec:
  component: host
  secrets:
    registry: {name: registry-login, key: password}
  config:
    directories:
      # Mirrors that no config names are removed.
      /etc/containerd/certs.d: {prune: true}
    files:
      # containerd reads this at each pull, so it needs no restart. With a secret in
      # it, a new file gets the mode 0600, but one that exists would keep its own.
      /etc/containerd/certs.d/docker.io/hosts.toml:
        mode: "0600"
        template: |
          server = {{ toml .Values.upstream }}

          [host.{{ tomlKey .Values.mirror }}]
          capabilities = ["pull", "resolve"]

          [host.{{ tomlKey .Values.mirror }}.header]
          Authorization = "Basic {{ print .Values.user ":" (secret "registry") | base64 }}"
        values:
          upstream: https://registry-1.docker.io
          mirror: https://mirror.example.com
          user: nodes
    units:
      # A changed drop-in restarts its unit. Containers keep running meanwhile.
      containerd.service:
        dropIns:
          limits:
            Service: {LimitNOFILE: 524288}
    checks:
      containerd: {unitActive: containerd.service}
  rollout:
    canarySeconds: 5
