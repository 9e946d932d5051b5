package proxied

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	clocktesting "k8s.io/utils/clock/testing"
)

type identity struct {
	certificate *x509.Certificate
	key         ed25519.PrivateKey
}

// issue returns a CA if usage is empty, which signs itself if issuer is nil.
func issue(t *testing.T, name string, validity time.Duration, issuer *identity, usage ...x509.ExtKeyUsage) *identity {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(validity),
		IsCA: len(usage) == 0, BasicConstraintsValid: true, ExtKeyUsage: usage,
	}
	if issuer == nil {
		issuer = &identity{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.certificate, public, issuer.key)
	require.NoError(t, err)
	certificate, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return &identity{certificate, key}
}

// proxyRig is a cache whose CA and allowed names can be changed. Its stock authenticator accepts nobody.
type proxyRig struct {
	dynamiccertificates.CAContentProvider
	ca            *identity
	names         []string
	clock         *clocktesting.FakePassiveClock
	verifications int
	cache         authenticator.Request
}

func newProxyRig(ca *identity) *proxyRig {
	r := &proxyRig{ca: ca, names: []string{"proxy"}, clock: clocktesting.NewFakePassiveClock(time.Now())}
	stock := authenticator.RequestFunc(func(*http.Request) (*authenticator.Response, bool, error) { return nil, false, nil })
	r.cache = RememberCertificate(stock, &authenticatorfactory.RequestHeaderConfig{
		UsernameHeaders: headerrequest.StaticStringSlice{"X-Remote-User"}, UIDHeaders: headerrequest.StaticStringSlice{},
		GroupHeaders: headerrequest.StaticStringSlice{"X-Remote-Group"}, ExtraHeaderPrefixes: headerrequest.StaticStringSlice{},
		CAContentProvider: r, AllowedClientNames: headerrequest.StringSliceProviderFunc(func() []string { return r.names }),
	}, r.clock)
	return r
}

func (r *proxyRig) CurrentCABundleContent() []byte { return r.ca.certificate.Raw }

func (r *proxyRig) VerifyOptions() (x509.VerifyOptions, bool) {
	r.verifications++
	roots := x509.NewCertPool()
	roots.AddCert(r.ca.certificate)
	return x509.VerifyOptions{Roots: roots, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, true
}

func (r *proxyRig) caller(chain ...*identity) user.Info {
	request := &http.Request{Header: http.Header{"X-Remote-User": {"alice"}, "X-Remote-Group": {"team"}}, TLS: &tls.ConnectionState{}}
	for _, link := range chain {
		request.TLS.PeerCertificates = append(request.TLS.PeerCertificates, link.certificate)
	}
	if response, ok, _ := r.cache.AuthenticateRequest(request); ok {
		return response.User
	}
	return nil
}

func TestProxysCertificateIsVerifiedOnce(t *testing.T) {
	ca := issue(t, "ca", time.Hour, nil)
	r, proxy := newProxyRig(ca), issue(t, "proxy", time.Hour, ca, x509.ExtKeyUsageClientAuth)
	for range 3 {
		caller := r.caller(proxy)
		require.NotNil(t, caller)
		assert.Equal(t, "alice", caller.GetName())
		assert.Equal(t, []string{"team", user.AllAuthenticated}, caller.GetGroups())
	}
	assert.Equal(t, 1, r.verifications)
}

func TestVerdictEndsWithWhatItRestsOn(t *testing.T) {
	later := func(d time.Duration) func(*proxyRig) {
		return func(r *proxyRig) { r.clock.SetTime(r.clock.Now().Add(d)) }
	}
	for name, test := range map[string]struct {
		root, intermediate, leaf time.Duration
		change                   func(*proxyRig)
	}{
		"the certificate expires":  {3, 3, 1, later(2 * time.Hour)},
		"the intermediate expires": {3, 1, 3, later(2 * time.Hour)},
		"the CA expires":           {1, 3, 3, later(2 * time.Hour)},
		"the clock is set back":    {3, 3, 3, later(-time.Hour)},
		"the CA is replaced":       {3, 3, 3, func(r *proxyRig) { r.ca = issue(t, "ca", time.Hour, nil) }},
		"the name is withdrawn":    {3, 3, 3, func(r *proxyRig) { r.names = []string{"other"} }},
	} {
		t.Run(name, func(t *testing.T) {
			ca := issue(t, "ca", test.root*time.Hour, nil)
			intermediate := issue(t, "intermediate", test.intermediate*time.Hour, ca)
			r, proxy := newProxyRig(ca), issue(t, "proxy", test.leaf*time.Hour, intermediate, x509.ExtKeyUsageClientAuth)
			require.NotNil(t, r.caller(proxy, intermediate))
			assert.Nil(t, r.caller(proxy), "the verdict is about the whole chain")
			test.change(r)
			assert.Nil(t, r.caller(proxy, intermediate))
		})
	}
}

func TestOtherCertificatesCannotSetTheUser(t *testing.T) {
	ca := issue(t, "ca", time.Hour, nil)
	r, proxy := newProxyRig(ca), issue(t, "proxy", time.Hour, ca, x509.ExtKeyUsageClientAuth)
	require.NotNil(t, r.caller(proxy))

	foreign := issue(t, "proxy", time.Hour, issue(t, "ca", time.Hour, nil), x509.ExtKeyUsageClientAuth)
	assert.Nil(t, r.caller(foreign))
	foreign.certificate.Signature = proxy.certificate.Signature
	assert.Nil(t, r.caller(foreign), "a copied signature")
	assert.Nil(t, r.caller(issue(t, "other", time.Hour, ca, x509.ExtKeyUsageClientAuth)))
	assert.Nil(t, r.caller(issue(t, "proxy", time.Hour, ca, x509.ExtKeyUsageServerAuth)))
	assert.Nil(t, r.caller())
}
