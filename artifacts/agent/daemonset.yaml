apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeconfig-agent
  namespace: nodeconfig-agents
  labels:
    app.kubernetes.io/name: nodeconfig-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeconfig-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nodeconfig-agent
    spec:
      # Its token names the Pod's node, which confines the agent to that NodeConfig.
      serviceAccountName: nodeconfig-agent
      priorityClassName: system-node-critical
      hostNetwork: true
      # systemctl talks to systemd only from its PID namespace.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      # The agent must run on a node that is tainted for not being configured yet.
      tolerations:
      - operator: Exists
      # Long enough to finish a change, or to detect that it failed and undo it.
      terminationGracePeriodSeconds: 180
      containers:
      - name: agent
        image: nodeconfig:dev
        command: [/usr/local/bin/nodeconfig-agent]
        args:
        - --config=/etc/nodeconfig/agent.yaml
        - --host-root=/host
        - --state-dir=/var/lib/nodeconfig-agent
        - --listen=127.0.0.1:9747
        env:
        - name: NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        # Commands are looked up on the host.
        - name: PATH
          value: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
        # If the route to the kubernetes Service depends on this agent's work, set
        # KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT to the API server here.

        # A starved node answers slowly, and a restart would interrupt a change.
        livenessProbe:
          httpGet: {host: 127.0.0.1, port: 9747, path: /healthz}
          periodSeconds: 30
          timeoutSeconds: 20
          failureThreshold: 6
        readinessProbe:
          httpGet: {host: 127.0.0.1, port: 9747, path: /readyz}
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        resources:
          requests: {cpu: 10m, memory: 32Mi}
        # The agent is root on the host, as it is when it runs as a service.
        securityContext:
          privileged: true
          runAsUser: 0
          runAsGroup: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        - {name: config, mountPath: /etc/nodeconfig, readOnly: true}
        # With propagation, the agent follows what the host mounts and unmounts later.
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      volumes:
      - name: config
        configMap: {name: nodeconfig-agent}
      - name: host
        hostPath: {path: /, type: Directory}
