package operations

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/sandbox"
	"nodeconfig.dev/nodeconfig/internal/plugin/doctor"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/harness/scene"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

// patient is a sandbox that doctor examines.
type patient struct {
	*harness.Cluster
	t *testing.T
}

func (p patient) run(name string, test func(patient)) {
	p.t.Run(name, func(t *testing.T) { test(patient{p.For(t), t}) })
}

// examine also checks what holds for every report.
func (p patient) examine(t require.TestingT, args ...string) doctor.Report {
	result := p.TryKubectl("", append([]string{"nodeconfig", "doctor", "-o", "json"}, args...)...)
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Stderr)
	assert.Equal(p.t, min(1, report.Count(doctor.Problem)), result.ExitCode)
	for _, finding := range report.Findings {
		assert.Equal(p.t, finding.Status == doctor.OK, finding.Remedy == "", "%+v", finding)
	}
	return report
}

// await waits for one report in which each pattern matches a finding, written as "check Status: message -> remedy".
func (p patient) await(patterns []string, args ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func(t *assert.CollectT) {
		var text string
		for _, f := range p.examine(t, args...).Findings {
			text += fmt.Sprintf("%s %s: %s -> %s\n", f.Check, f.Status, f.Message, f.Remedy)
		}
		for _, pattern := range patterns {
			assert.Regexp(t, "(?m)^"+pattern, text)
		}
	})
}

func (p patient) finds(patterns ...string) {
	p.t.Helper()
	p.await(patterns)
}

func (p patient) awaitHealthy() {
	p.t.Helper()
	harness.Eventually(p.t, func(t *assert.CollectT) {
		assert.Empty(t, slices.DeleteFunc(p.examine(t).Findings, func(f doctor.Finding) bool { return f.Status == doctor.OK }))
	})
}

// saved returns a function that puts an object back as it is now.
func (p patient) saved(object ...string) (restore func()) {
	var content map[string]any
	require.NoError(p.t, json.Unmarshal([]byte(p.Kubectl(append([]string{"get", "-o", "json"}, object...)...)), &content))
	metadata := content["metadata"].(map[string]any)
	delete(metadata, "resourceVersion")
	delete(metadata, "uid")
	data, err := json.Marshal(content)
	require.NoError(p.t, err)
	return func() {
		if p.TryKubectl(string(data), "create", "-f", "-").ExitCode != 0 {
			p.KubectlStdin(string(data), "replace", "-f", "-")
		}
	}
}

func (p patient) patchServer(patch string, args ...string) {
	p.Kubectl(append([]string{"patch", "deployment", "-n", sandbox.Namespace, "nodeconfig-apiserver", "-p", patch}, args...)...)
}

func (p patient) patchAPIService(spec string) {
	p.Kubectl("patch", "apiservice", sandbox.APIServiceName, "--type=merge", "-p", `{"spec":`+spec+`}`)
}

func (p patient) trust(bundle []byte) {
	p.patchAPIService(fmt.Sprintf(`{"caBundle":%q}`, base64.StdEncoding.EncodeToString(bundle)))
}

// addPod stands in for a controller and a kubelet.
func (p patient) addPod(namespace, name, app string, status corev1.PodStatus) {
	pods := p.Kube.CoreV1().Pods(namespace)
	spec := p.Kubectl("get", "deployment", "-n", sandbox.Namespace, "nodeconfig-apiserver", "-o", "jsonpath={.spec.template.spec}")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/name": app}}}
	require.NoError(p.t, json.Unmarshal([]byte(spec), &pod.Spec))
	pod.Spec.PriorityClassName = ""
	pod, err := pods.Create(p.t.Context(), pod, metav1.CreateOptions{})
	require.NoError(p.t, err)
	pod.Status.Conditions, pod.Status.ContainerStatuses = status.Conditions, status.ContainerStatuses
	_, err = pods.UpdateStatus(p.t.Context(), pod, metav1.UpdateOptions{})
	require.NoError(p.t, err)
	p.t.Cleanup(func() { p.Kubectl("delete", "pod", "-n", namespace, name) })
}

func waiting(reason string) corev1.PodStatus {
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "apiserver", Image: "nodeconfig:dev", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}},
	}}}
}

// selfSigned returns a certificate for the name, which is its own CA.
func selfSigned(t *testing.T, name string, from, until time.Duration) (pair tls.Certificate, encoded []byte) {
	certPEM, keyPEM, err := certutil.GenerateSelfSignedCertKey(name, nil, nil)
	require.NoError(t, err)
	pair, err = tls.X509KeyPair(certPEM, keyPEM)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotBefore: time.Now().Add(from), NotAfter: time.Now().Add(until)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, pair.Leaf.PublicKey, pair.PrivateKey)
	require.NoError(t, err)
	pair.Certificate, pair.Leaf = [][]byte{der}, nil
	encoded, err = certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	require.NoError(t, err)
	return pair, encoded
}

func TestDoctorNamesEachFaultAndItsRemedy(t *testing.T) {
	p := patient{harness.Start(t, sandbox.Options{ServerArgs: scene.ServerArgs}), t}
	p.finds("agents Warning: no agent has registered")
	s := scene.In(t, p.Cluster, "web", 3)
	s.Establish("a", "config: {v: 1}")
	p.Kubectl("create", "clusterrolebinding", "auditor", "--clusterrole=nodeconfig-auditor", "--user=auditor")
	p.awaitHealthy()
	assert.Regexp(t, `^aggregation +OK +kube-apiserver reaches the server\n(.*\n)+0 problems, 0 warnings, 0 skipped.\n$`, p.Kubectl("nodeconfig", "doctor"))

	p.run("few rights", func(p patient) {
		p.await([]string{"aggregation OK", "versions OK", "agents OK: 3 of 3 nodes", "certificates Skipped", "rights Skipped", "server Skipped"}, "--as=auditor")
		p.await([]string{"aggregation OK", "versions OK", "agents Skipped: .* nodeconfig-auditor"}, "--as=nobody")
		report := p.examine(p.t, "--as=nobody")
		assert.Zero(p.t, report.Count(doctor.Problem)+report.Count(doctor.Warning))
	})

	p.run("rights", func(p patient) {
		defer p.saved("rolebinding", "-n", "nodeconfig-secrets", "nodeconfig-apiserver")()
		defer p.saved("clusterrolebinding", "nodeconfig-agent")()
		defer p.saved("deployment", "-n", sandbox.Namespace, "nodeconfig-apiserver")()
		p.Kubectl("delete", "-n", "nodeconfig-secrets", "rolebinding/nodeconfig-apiserver", "clusterrolebinding/nodeconfig-agent")
		p.patchServer(`{"spec":{"template":{"spec":{"containers":[{"name":"apiserver","args":["--lift-startup-taint","--pod-namespaces","a"]}]}}}}`)
		p.Apply(`{apiVersion: config.nodeconfig.dev/v1alpha1, kind: MaintenancePolicy, metadata: {name: all}, spec: {}}`)
		defer p.Kubectl("delete", "maintenancepolicy", "all")
		teams := harness.Path(p.t, "artifacts", "components", "teams", "policy.yaml")
		p.Kubectl("create", "-f", teams)
		defer p.Kubectl("delete", "-f", teams)
		p.finds(
			"rights Problem: the server may not get/list/watch/create/delete secrets in nodeconfig-secrets -> apply the manifests",
			"rights Problem: agents may not get/list/watch nodeconfigs.nodeconfig.dev",
			"rights Problem: the server may not patch nodes -> install the overlay startup-taint",
			"rights Problem: the server may not list/watch pods in a.* -> install the overlay pods",
			"rights Problem: .*create pods/eviction -> install the overlay maintenance",
			"rights Problem: the server may not update components.config.nodeconfig.dev -> install the whole overlay teams",
		)
	})

	p.run("versions", func(p patient) {
		const crd, approvals = "clusterconfigs.config.nodeconfig.dev", "rolloutapprovals.config.nodeconfig.dev"
		defer p.Kubectl("apply", "--server-side", "--force-conflicts", "-k", p.Path("state"))
		p.Kubectl("patch", "crd", crd, "--type=json", "-p", `[{"op":"remove","path":"/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/stage"}]`)
		p.Kubectl("delete", "crd", approvals)
		report := s.Reported(s.Get(s.Nodes[0]))
		defer s.Report(s.Nodes[0], report)
		report.AgentVersion = "v0.0.1"
		s.Report(s.Nodes[0], report)
		p.finds(
			"versions Problem: the CRD "+crd+" is older than this plugin, and drops status.stage -> apply",
			"versions Problem: the cluster lacks the CRDs "+approvals,
			"versions Warning: agents are v0.0.1.* on "+s.Nodes[0],
		)
	})

	p.run("released reports", func(p patient) {
		defer p.Kubectl("apply", "--server-side", "--force-conflicts", "-k", p.Path("state"))
		p.Kubectl("replace", "-f", filepath.Join(released.Source(p.t), "artifacts", "crds", "internal.nodeconfig.dev_nodereports.yaml"))
		p.finds("versions Problem: the CRD nodereports.* is older than this plugin, and drops newer fields of spec -> apply")
	})

	p.run("agents", func(p patient) {
		s.Join(s.Full("new"), nil)
		s.Join(s.Full("down"), nil)
		defer s.Leave(s.Full("new"), s.Full("down"))
		s.SetReady(s.Full("down"), false)
		report := s.Reported(s.Get(s.Nodes[1]))
		defer s.Report(s.Nodes[1], report)
		report.Result, report.Reason = v1alpha1.ResultFailed, "ReloadFailed"
		s.Report(s.Nodes[1], report)
		p.addPod("nodeconfig-agents", "agent-1", "nodeconfig-agent", waiting("CrashLoopBackOff"))
		p.finds(
			"agents Problem: .*web has configs but no agent on .*web-new -> run an agent",
			"agents Warning: .* not ready: .*web-down",
			"agents Warning: the agent of .*web reports ReloadFailed on .*web-1 -> .*explain "+s.Nodes[1],
			`agents Warning: Pods are not ready \(CrashLoopBackOff\): agent-1 -> .*logs agent-1 --previous`,
		)
	})
	p.awaitHealthy()

	p.run("unreachable", func(p patient) {
		p.BlockAPI()
		p.finds("aggregation Problem: the server does not answer.* firewall", "server OK: .* is the leader", "certificates OK")
	})

	// The remaining faults are those that a running server would fix.
	p.Replica(0).Kill()
	p.run("server down", func(p patient) {
		p.patchServer(`{"status":{"observedGeneration":1,"conditions":[{"type":"ReplicaFailure","status":"True","message":"exceeded quota"}]}}`, "--subresource=status")
		p.addPod(sandbox.Namespace, "one", "nodeconfig-apiserver", waiting("ImagePullBackOff"))
		p.addPod(sandbox.Namespace, "two", "nodeconfig-apiserver", corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable", Message: "0/3 nodes"},
		}})
		p.finds(
			"aggregation Problem: the server does not answer", "server Problem: no replica is the leader", "server Problem: 0 of 2 replicas",
			"server Problem: a replica cannot be created: exceeded quota", "server Problem: .*ImagePullBackOff: nodeconfig:dev.* -> push the image",
			"server Problem: .*Unschedulable: 0/3 nodes", "rights OK", "agents OK", "versions Skipped",
		)
		p.Kubectl("delete", "lease", "-n", sandbox.Namespace, "nodeconfig-reconciler")
		p.await([]string{"aggregation Problem: the server does not answer", "agents OK"}, "--as=auditor")
		p.patchServer(`{"spec":{"replicas":0}}`)
		p.Kubectl("patch", "nodereport", p.Kubectl("get", "node", s.Nodes[2], "-o", "jsonpath={.metadata.uid}"), "--type=json",
			"-p", `[{"op":"add","path":"/spec/components/0/lostSince","value":"2026-01-01T00:00:00Z"}]`)
		p.Kubectl("delete", "secret", "-n", sandbox.Namespace, "nodeconfig-serving-cert")
		p.finds("server Problem: .* scaled to zero -> kubectl -n nodeconfig-system scale", "certificates Problem: .*nodeconfig-serving-cert is missing",
			"agents Problem: the agent of .*web is lost on "+s.Nodes[2]+" -> start the agent")
	})

	p.run("certificates", func(p patient) {
		p.patchServer(`{"spec":{"template":{"spec":{"volumes":[{"name":"tls","secret":{"secretName":"mine"}}],
"containers":[{"name":"apiserver","args":["--tls-cert-file=/tls/tls.crt"],"volumeMounts":[{"name":"tls","mountPath":"/tls"}]}]}}}}`)
		const day = 24 * time.Hour
		serve := func(name string, from, until time.Duration) {
			_, cert := selfSigned(p.t, name, from, until)
			p.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: %s}, stringData: {tls.crt: %q}}`, sandbox.Namespace, cert))
			p.trust(cert)
		}
		serve(sandbox.ServiceHost, -90*day, -day)
		p.finds("certificates Problem: the serving certificate expired .* -> put a current certificate .* nodeconfig-system/mine")
		serve(sandbox.ServiceHost, -90*day, day)
		p.finds("certificates Warning: .* expires at")
		serve("other.example", -day, 90*day)
		p.finds(`certificates Problem: .* not for nodeconfig.nodeconfig-system.svc, but for \[other.example\]`)
		serve(sandbox.ServiceHost, -day, 90*day)
		p.finds("certificates OK")
		_, other := selfSigned(p.t, sandbox.ServiceHost, -day, day)
		p.trust(other)
		p.finds("certificates Problem: the APIService's caBundle does not verify .* -> set it to the CA")
		p.trust(nil)
		p.finds("certificates Problem: the APIService's caBundle has no certificate")
	})

	p.run("a server that kube-apiserver does not trust, or that does not trust it", func(p patient) {
		standIn := func(status int) (cert []byte) {
			pair, cert := selfSigned(p.t, sandbox.ServiceHost, -time.Hour, time.Hour)
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
			server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
			server.StartTLS()
			p.t.Cleanup(server.Close)
			p.patchAPIService(fmt.Sprintf(`{"service":{"port":%d}}`, server.Listener.Addr().(*net.TCPAddr).Port))
			return cert
		}
		standIn(http.StatusOK)
		p.finds("aggregation Problem: kube-apiserver does not trust the server's certificate.* -> .*caBundle")
		p.trust(standIn(http.StatusUnauthorized))
		p.finds("aggregation Problem: .* -> .*--proxy-client-cert-file")
	})

	p.run("missing objects", func(p patient) {
		p.Kubectl("delete", "-n", sandbox.Namespace, "service/nodeconfig", "deployment/nodeconfig-apiserver")
		p.finds("aggregation Problem: .*ServiceNotFound.* -> .*restore the Service", "server Problem: the Deployment .* is missing")
		p.Kubectl("delete", "apiservice", sandbox.APIServiceName)
		p.finds("aggregation Problem: the APIService .* is missing")
		p.await([]string{"aggregation Problem: the APIService .* is missing"}, "--as=nobody")
	})
}

func TestDoctorOnAClusterThatLacksTheBasics(t *testing.T) {
	p := patient{harness.Start(t, sandbox.Options{NoServer: true, HostArgs: []string{"--requestheader-client-ca-file="}}), t}
	p.finds("aggregation Problem: the aggregation layer is off.* -> .*--requestheader-client-ca-file")
	// kube-apiserver can take minutes to delete a CRD whose objects nobody has listed yet.
	p.Kubectl("get", strings.Join(strings.Fields(p.Kubectl("get", "crd", "--output=jsonpath={.items[*].metadata.name}")), ","))
	p.Kubectl("delete", "crd", "--all")
	p.finds("aggregation Problem: nodeconfig is not installed")

	p.Host().Kill()
	result := p.TryKubectl("", "nodeconfig", "doctor")
	assert.Equal(t, 1, result.ExitCode)
	assert.Contains(t, result.Stderr, "kube-apiserver does not answer")
}
