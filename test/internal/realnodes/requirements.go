package realnodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/test/internal/helm"
)

// debianPackages has the package of each program that must be on PATH.
var debianPackages = map[string]string{
	"qemu-system-x86_64": "qemu-system-x86", "qemu-img": "qemu-utils", "mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs",
	"ssh": "openssh-client", "ssh-keygen": "openssh-client", "buildah": "buildah", "ip": "iproute2", "make": "make",
	"unshare": "util-linux", "setpriv": "util-linux",
}

// kubernetesPrograms must be in the directory of kube-apiserver.
var kubernetesPrograms = []string{"kubectl", "kubeadm", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"}

// checkRequirements returns the directory of the Kubernetes programs, or an error
// that lists what this machine lacks.
func checkRequirements(ctx context.Context) (kubernetes string, err error) {
	if lacks := machineLacks(); len(lacks) > 0 {
		return "", errors.New("the tests on real nodes need:\n  - " + strings.Join(lacks, "\n  - "))
	}
	// The tests themselves run with no network.
	for _, version := range helm.Versions {
		if _, err := helm.Fetch(ctx, version); err != nil {
			return "", err
		}
	}
	binaries, err := sandbox.FindBinaries(ctx, true, os.Stderr)
	if err != nil {
		return "", err
	}
	kubernetes = filepath.Dir(binaries.APIServer)
	missing := slices.DeleteFunc(slices.Clone(kubernetesPrograms), func(name string) bool { return exists(filepath.Join(kubernetes, name)) })
	if len(missing) > 0 {
		return "", fmt.Errorf("the tests on real nodes need %s in %s; put them there, or install micromamba and unset KUBEBUILDER_ASSETS so that they are fetched",
			strings.Join(missing, ", "), kubernetes)
	}
	return kubernetes, nil
}

func machineLacks() (lacks []string) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return []string{"Linux on amd64"}
	}
	if os.Geteuid() != 0 {
		lacks = append(lacks, "root, to build the guest and to make namespaces")
	}
	if !exists("/dev/net/tun") {
		lacks = append(lacks, "/dev/net/tun, for the nodes' links")
	}
	var programs []string
	packages := sets.New[string]()
	for _, program := range slices.Sorted(maps.Keys(debianPackages)) {
		if _, err := exec.LookPath(program); err != nil {
			programs = append(programs, program)
			packages.Insert(debianPackages[program])
		}
	}
	if len(programs) > 0 {
		lacks = append(lacks, fmt.Sprintf("%s on PATH; on Debian: apt-get install %s", strings.Join(programs, ", "), strings.Join(sets.List(packages), " ")))
	}
	return lacks
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
