package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

// expiryNotice is the longest time before its end at which a certificate causes a warning.
const expiryNotice = 30 * 24 * time.Hour

func (e *exam) checkCertificates(ctx context.Context, f *findings) {
	spec := e.apiService.value.Spec
	switch err := e.apiService.err; {
	case apierrors.IsNotFound(err):
		f.add(Skipped, applyAgain, "there is no APIService")
		return
	case err != nil:
		f.failed("the APIService "+installed.APIService, err)
		return
	case spec.InsecureSkipTLSVerify:
		f.add(Warning, "remove spec.insecureSkipTLSVerify from the APIService", "kube-apiserver does not verify the server's certificate")
		return
	}
	name, own := e.servingSecret()
	secretName := "the Secret " + e.namespace + "/" + name
	fixBundle := "get a replica running, which sets it, and tell your GitOps tool to ignore spec.caBundle"
	renew := "get a replica running, with its rights; it renews the certificate"
	if own {
		fixBundle = "set it to the CA of your certificate"
		renew = fmt.Sprintf("put a current certificate for %s.%s.svc into %s", spec.Service.Name, e.namespace, secretName)
	}
	authorities, err := certutil.ParseCertsPEM(spec.CABundle)
	if err != nil {
		f.add(Problem, fixBundle, "the APIService's caBundle has no certificate")
		return
	}
	if name == "" {
		f.add(Skipped, "check the file of --tls-cert-file yourself", "the serving certificate is not in a Secret")
		return
	}
	secret, err := e.kube.CoreV1().Secrets(e.namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		f.failed(secretName, err)
		return
	}
	chain, parseErr := certutil.ParseCertsPEM(secret.Data[corev1.TLSCertKey])
	if err != nil || parseErr != nil {
		f.add(Problem, renew, "%s is missing, or has no certificate", secretName)
		return
	}

	leaf, now, host := chain[0], time.Now(), spec.Service.Name+"."+e.namespace+".svc"
	until := func(cert *x509.Certificate) string { return cert.NotAfter.UTC().Format(time.RFC3339) }
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: poolOf(authorities), Intermediates: poolOf(chain[1:])})
	switch {
	case now.After(leaf.NotAfter):
		f.add(Problem, renew, "the serving certificate expired at %s", until(leaf))
	case now.Before(leaf.NotBefore):
		f.add(Problem, "correct the clock of this machine, or of the certificate's issuer", "the serving certificate is not valid before %s", leaf.NotBefore.UTC().Format(time.RFC3339))
	case leaf.VerifyHostname(host) != nil:
		f.add(Problem, renew, "the serving certificate is not for %s, but for %v", host, leaf.DNSNames)
	case err != nil:
		f.add(Problem, fixBundle, "the APIService's caBundle does not verify the serving certificate: %v", err)
	default:
		first := slices.MinFunc(chains[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		// The server renews after half of the lifetime, and cert-manager after two thirds.
		if first.NotAfter.Sub(now) < min(expiryNotice, first.NotAfter.Sub(first.NotBefore)/4) {
			f.add(Warning, renew, "the serving certificate or its CA expires at %s", until(first))
		} else {
			f.ok("the serving certificate is trusted, and valid until %s", until(first))
		}
	}
}

// servingSecret returns the name of the Secret with the certificate, or "" if it is in none,
// and whether the user provides the certificate.
func (e *exam) servingSecret() (name string, own bool) {
	file := installed.ServerFlag(e.deployment.value, "tls-cert-file")
	if file == "" {
		return installed.ServingCert, false
	}
	pod := e.deployment.value.Spec.Template.Spec
	for _, container := range pod.Containers {
		for _, mount := range container.VolumeMounts {
			i := slices.IndexFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name && volume.Secret != nil })
			if i >= 0 && path.Join(mount.MountPath, corev1.TLSCertKey) == file {
				return pod.Volumes[i].Secret.SecretName, true
			}
		}
	}
	return "", true
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
