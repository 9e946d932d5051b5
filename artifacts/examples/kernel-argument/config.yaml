apiVersion: config.nodeconfig.dev/v1alpha1
kind: ClusterConfig
metadata:
  name: iommu
spec:
  component: host
  config:
    files:
      /etc/default/grub.d/60-iommu.cfg:
        content: |
          GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX iommu=pt"
        onChange:
          run: [/usr/sbin/update-grub]
          disruption: Reboot
    checks:
      # It runs after the reboot, so it sees what the kernel really got.
      iommu:
        command: [/usr/bin/grep, -qwF, iommu=pt, /proc/cmdline]
  rollout:
    canarySeconds: 600
    topologyKey: rack
