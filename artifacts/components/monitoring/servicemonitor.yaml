# The job gets the Service's name, nodeconfig, which the alerts and the dashboard use.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: nodeconfig
  namespace: nodeconfig-system
  labels:
    app.kubernetes.io/part-of: nodeconfig
spec:
  selector:
    matchLabels:
      app.kubernetes.io/part-of: nodeconfig
  endpoints:
  - port: https
    scheme: https
    interval: 15s # so that a lost agent alerts within two minutes
    authorization:
      credentials: {name: nodeconfig-metrics-token, key: token}
    tlsConfig:
      serverName: nodeconfig.nodeconfig-system.svc
      # The operator copies only this key of the Secret to Prometheus.
      ca:
        secret: {name: nodeconfig-serving-cert, key: ca.crt}
