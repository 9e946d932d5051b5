package realnodes

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var (
	//go:embed guest/setup.sh
	setupScript string
	//go:embed guest/pause.Dockerfile
	pauseDockerfile string
)

const guestRelease = "bookworm"

var guestPackages = []string{
	"linux-image-cloud-amd64", "tiny-initramfs-core", "systemd", "systemd-sysv", "dbus", "udev", "kmod", "procps", "openssh-server",
	"iproute2", "iptables", "conntrack", "iputils-ping", "curl", "busybox-static",
	"containerd", "runc", "containernetworking-plugins", "frr", "frr-pythontools", "chrony",
}

// cachedGuest returns a directory with the guest's disk, kernel, initrd and SSH key. It
// builds them once for each recipe and Kubernetes version.
func cachedGuest(ctx context.Context, kubernetes string) (string, error) {
	version, err := exec.CommandContext(ctx, filepath.Join(kubernetes, "kube-proxy"), "--version").Output()
	if err != nil {
		return "", fmt.Errorf("kube-proxy --version: %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	recipe := sha256.Sum256(fmt.Append(version, guestRelease, guestPackages, setupScript, pauseDockerfile))
	guest := filepath.Join(cache, "nodeconfig", fmt.Sprintf("guest-%.6x", recipe))
	if exists(guest) {
		return guest, nil
	}

	progress("Building the Debian guest into %s; this takes a few minutes, once", guest)
	if err := os.MkdirAll(filepath.Dir(guest), 0o750); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(filepath.Dir(guest), "partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := buildGuest(ctx, partial, kubernetes); err != nil {
		return "", fmt.Errorf("building the guest: %w", err)
	}
	return guest, os.Rename(filepath.Join(partial, "guest"), guest)
}

// buildGuest makes the directory "guest" in dir.
func buildGuest(ctx context.Context, dir, kubernetes string) error {
	for name, content := range map[string]string{"setup.sh": setupScript, "pause.Dockerfile": pauseDockerfile} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	environment, err := buildahEnvironment(dir)
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"mkdir", "guest"},
		{"mmdebstrap", "--variant=essential", "--include=" + strings.Join(guestPackages, ","),
			"--dpkgopt=force-unsafe-io", "--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
			// setup.sh makes a smaller initrd than the kernel's package would.
			`--essential-hook=chroot "$1" dpkg-divert --add --no-rename /usr/sbin/update-initramfs && ln -s /bin/true "$1/usr/sbin/update-initramfs"`,
			`--customize-hook=chroot "$1" sh <setup.sh`, guestRelease, "tree"},
		{"cp", "--dereference", filepath.Join(kubernetes, "kubelet"), filepath.Join(kubernetes, "kube-proxy"), "tree/usr/local/bin"},
		{"buildah", "build", "--file=pause.Dockerfile", "--tag=" + pauseImage, "tree/usr/bin"},
		{"buildah", "push", pauseImage, "docker-archive:tree" + pauseArchive + ":" + pauseImage},
		{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "tests", "-f", "guest/key"},
		{"install", "-D", "guest/key.pub", "tree/root/.ssh/authorized_keys"},
		{"cp", "--dereference", "tree/vmlinuz", "guest/kernel"},
		{"mv", "tree/initrd", "guest/initrd"},
		{"mke2fs", "-q", "-t", "ext4", "-d", "tree", "guest/disk", "8G"},
	} {
		step := contained(ctx, args...)
		step.Dir, step.Env = dir, environment
		if err := runLogged(step); err != nil {
			return err
		}
	}
	return nil
}
