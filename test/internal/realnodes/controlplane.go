package realnodes

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"nodeconfig.dev/nodeconfig/hack/sandbox"
)

// APIAddress is the address of kube-apiserver, which listens on port 6443.
const APIAddress = "192.0.2.1"

const adminKubeconfig = "super-admin.conf"

const kubeadmConfig = `
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
nodeRegistration: {name: control-plane, criSocket: "unix:///nonexistent"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
certificatesDir: %q
encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: 10.96.0.0/16}
`

// admissionConfig admits a critical Pod only where a quota allows it, as GKE does.
const admissionConfig = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
`

// makeCredentials writes the certificates, and the kubeconfigs of the admin and the nodes.
func (c *Cluster) makeCredentials() {
	kubeadm := c.path("kubernetes", "kubeadm")
	version := strings.TrimSpace(c.exec(kubeadm, "version", "--output=short"))
	c.write("kubeadm.yaml", fmt.Sprintf(kubeadmConfig, APIAddress, version, c.path("pki")))
	c.exec(kubeadm, "init", "phase", "certs", "all", "--config="+c.path("kubeadm.yaml"))
	c.exec(kubeadm, "init", "phase", "kubeconfig", "super-admin", "--config="+c.path("kubeadm.yaml"), "--kubeconfig-dir="+c.path())

	var tokens strings.Builder
	for file, user := range map[string]string{"bootstrap-kubelet.conf": "kubelet-bootstrap", "kube-proxy.conf": "system:kube-proxy"} {
		config := rest.AnonymousClientConfig(c.adminConfig())
		config.BearerToken = rand.Text()
		require.NoError(c.t, sandbox.WriteKubeconfig(c.path(file), config))
		fmt.Fprintf(&tokens, "%s,%s,%[2]s\n", config.BearerToken, user)
	}
	c.write("tokens.csv", tokens.String())
}

func (c *Cluster) adminConfig() *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", c.path(adminKubeconfig))
	require.NoError(c.t, err)
	config.QPS = -1
	return config
}

func (c *Cluster) startControlPlane() {
	etcd := embed.NewConfig()
	etcd.Dir, etcd.UnsafeNoFsync = c.path("etcd"), true
	etcd.LogLevel, etcd.LogOutputs = "error", []string{c.path("logs", "etcd.log")}
	etcd.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:2379"}}
	_, err := embed.StartEtcd(etcd)
	require.NoError(c.t, err)

	c.write("admission.yaml", admissionConfig)
	c.startKubernetes("kube-apiserver",
		"--etcd-servers="+etcd.ListenClientUrls[0].String(),
		"--bind-address="+APIAddress, "--advertise-address="+APIAddress, "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=pki/apiserver.crt", "--tls-private-key-file=pki/apiserver.key",
		"--client-ca-file=pki/ca.crt", "--token-auth-file=tokens.csv", "--authorization-mode=Node,RBAC", "--allow-privileged",
		"--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement", "--admission-control-config-file=admission.yaml",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=pki/sa.pub", "--service-account-signing-key-file=pki/sa.key",
		"--kubelet-client-certificate=pki/apiserver-kubelet-client.crt", "--kubelet-client-key=pki/apiserver-kubelet-client.key",
		"--kubelet-preferred-address-types=InternalIP",
		// No kube-proxy runs beside kube-apiserver, so it connects to Pods directly.
		"--enable-aggregator-routing",
		"--proxy-client-cert-file=pki/front-proxy-client.crt", "--proxy-client-key-file=pki/front-proxy-client.key",
		"--requestheader-client-ca-file=pki/front-proxy-ca.crt", "--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-")
	Eventually(c.t, func(t *assert.CollectT) {
		assert.NoError(t, c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(c.t.Context()).Error())
	})

	common := []string{"--kubeconfig=" + adminKubeconfig, "--leader-elect=false", "--secure-port=0"}
	c.startKubernetes("kube-scheduler", common...)
	c.startKubernetes("kube-controller-manager", append(common,
		"--service-account-private-key-file=pki/sa.key",
		"--root-ca-file=pki/ca.crt", "--cluster-signing-cert-file=pki/ca.crt", "--cluster-signing-key-file=pki/ca.key",
		// The kubelets' certificates expire several times in a full run.
		"--cluster-signing-duration=10m",
		"--flex-volume-plugin-dir="+c.path("volume-plugins"))...)

	const certificates = "system:certificates.k8s.io:certificatesigningrequests:"
	for role, subject := range map[string]string{
		"system:node-bootstrapper":      "--user=kubelet-bootstrap",
		certificates + "nodeclient":     "--user=kubelet-bootstrap",
		certificates + "selfnodeclient": "--group=system:nodes",
		"system:kubelet-api-admin":      "--user=kube-apiserver-kubelet-client",
	} {
		c.Kubectl("create", "clusterrolebinding", "tests:"+role, "--clusterrole="+role, subject)
	}
}

func (c *Cluster) startKubernetes(program string, args ...string) {
	c.startProcess(program, c.path("kubernetes", program), args...)
}

// startProcess runs a program in the cluster's directory until the PID namespace ends.
func (c *Cluster) startProcess(name, program string, args ...string) {
	log, err := os.Create(c.path("logs", name+".log"))
	require.NoError(c.t, err)
	defer func() { _ = log.Close() }()
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = c.path(), log, log
	require.NoError(c.t, command.Start())
	go func() { progress("%s has ended (%v):\n%s", name, command.Wait(), sandbox.Tail(log.Name(), 10)) }()
}
