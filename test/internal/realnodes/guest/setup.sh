#!/bin/sh
# Turns a Debian tree into a node. It runs once, in a chroot of that tree.
set -eu

put() { mkdir -p "$(dirname "$1")" && cat >"$1"; }

# Each node gets its name from the kernel's command line, and its own machine ID.
rm -f /etc/hostname
: >/etc/machine-id
: >/etc/resolv.conf
echo '127.0.0.1 localhost' >/etc/hosts
mkdir -p /var/log/journal

# The disk's driver is a module. That of NVMe is built in, but QEMU's NVMe device
# has been seen to stop answering after a reset.
mktirfs -o /initrd --auto-modules=no --microcode=no --include-modules=virtio_pci,virtio_blk "$(ls /lib/modules)"

# The tests log in on a link of their own, which works when eth0 is cut off.
put /etc/systemd/network/10-mgmt0.link <<'EOF'
[Match]
PermanentMACAddress=52:54:00:ff:ff:ff
[Link]
Name=mgmt0
EOF
put /etc/systemd/network/10-mgmt0.network <<'EOF'
[Match]
Name=mgmt0
[Link]
RequiredForOnline=no
[Network]
Address=10.0.2.15/24
LinkLocalAddressing=no
EOF
put /etc/ssh/sshd_config.d/tests.conf <<'EOF'
UsePAM no
EOF
usermod --password '*' root

printf '%s\n' overlay br_netfilter | put /etc/modules-load.d/kubernetes.conf
echo 'net.ipv4.ip_forward = 1' | put /etc/sysctl.d/kubernetes.conf

put /etc/containerd/config.toml <<'EOF'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:local"
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "/etc/containerd/certs.d"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.SystemdCgroup = true
EOF

put /var/lib/kubelet/config.yaml <<'EOF'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
rotateCertificates: true
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
# Images cannot be pulled again, and measuring volumes is slow under emulation.
imageGCHighThresholdPercent: 100
volumeStatsAggPeriod: -1s
runtimeRequestTimeout: 10m
EOF
put /etc/systemd/system/kubelet.service <<'EOF'
[Unit]
Wants=network-online.target
After=network-online.target containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --node-labels=role=worker --housekeeping-interval=1m \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
EOF
put /etc/systemd/system/kube-proxy.service <<'EOF'
[Unit]
After=kubelet.service
[Service]
ExecStart=/usr/local/bin/kube-proxy --kubeconfig=/etc/kubernetes/kube-proxy.conf --iptables-sync-period=5m
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
EOF

systemctl enable systemd-networkd ssh containerd
systemctl disable frr chrony
# These only slow the boot.
systemctl mask systemd-logind getty-static serial-getty@ttyS0 getty@tty1 e2scrub_reap timers.target
