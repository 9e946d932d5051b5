package proxied

import (
	"bytes"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/group"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
)

// rememberedCertificates is more than a cluster has kube-apiservers, also while they renew theirs.
const rememberedCertificates = 64

// verdict says that a chain of certificates is valid for a time, under one CA bundle.
type verdict struct {
	caBundle            []byte
	chain               []*x509.Certificate
	notBefore, notAfter time.Time
}

type certificateCache struct {
	stock, headers authenticator.Request
	config         *authenticatorfactory.RequestHeaderConfig
	clock          clock.PassiveClock
	// verdicts maps the signature of a client's certificate to its verdict.
	verdicts *lru.Cache
}

// RememberCertificate verifies the signatures on kube-apiserver's client certificate
// once, where stock does that for every request. A verdict ends when any certificate
// of the chain expires, or when the CA bundle changes. Every request that is not
// from kube-apiserver goes to stock.
func RememberCertificate(stock authenticator.Request, config *authenticatorfactory.RequestHeaderConfig, clock clock.PassiveClock) authenticator.Request {
	if config == nil {
		return stock
	}
	headers := headerrequest.NewDynamic(config.UsernameHeaders, config.UIDHeaders, config.GroupHeaders, config.ExtraHeaderPrefixes)
	return &certificateCache{
		stock: stock, headers: group.NewAuthenticatedGroupAdder(headers), config: config, clock: clock, verdicts: lru.New(rememberedCertificates),
	}
}

func (c *certificateCache) AuthenticateRequest(request *http.Request) (*authenticator.Response, bool, error) {
	if request.TLS != nil && len(request.TLS.PeerCertificates) > 0 && c.isProxy(request.TLS.PeerCertificates) {
		if response, ok, err := c.headers.AuthenticateRequest(request); ok {
			return response, ok, err
		}
	}
	return c.stock.AuthenticateRequest(request)
}

func (c *certificateCache) isProxy(chain []*x509.Certificate) bool {
	if names := c.config.AllowedClientNames.Value(); len(names) > 0 && !slices.Contains(names, chain[0].Subject.CommonName) {
		return false
	}
	// The bundle is read before the options. If it changes in between, the verdict is
	// stored under the old bundle, and is not used again.
	caBundle, now, key := c.config.CAContentProvider.CurrentCABundleContent(), c.clock.Now(), string(chain[0].Signature)
	if known, ok := c.verdicts.Get(key); ok && known.(verdict).holds(chain, caBundle, now) {
		return true
	}
	options, ok := c.config.CAContentProvider.VerifyOptions()
	if !ok {
		return false
	}
	options.CurrentTime, options.Intermediates = now, x509.NewCertPool()
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := chain[0].Verify(options)
	if err != nil {
		return false
	}
	firstToExpire := slices.MinFunc(paths[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	c.verdicts.Add(key, verdict{caBundle: caBundle, chain: chain, notBefore: now, notAfter: firstToExpire.NotAfter})
	return true
}

func (v verdict) holds(chain []*x509.Certificate, caBundle []byte, now time.Time) bool {
	return !now.Before(v.notBefore) && !now.After(v.notAfter) &&
		bytes.Equal(caBundle, v.caBundle) && slices.EqualFunc(chain, v.chain, (*x509.Certificate).Equal)
}
