apiVersion: config.nodeconfig.dev/v1alpha1
kind: MaintenancePolicy
metadata:
  name: saturdays
spec:
  # Up to two nodes at a time, and both in the same rack.
  maxUnavailable: 2
  topologyKey: rack
  windows:
  - {days: [Sat], start: "08:00", duration: 10h, timeZone: Europe/Berlin}
