// Package refusals tells a lack of rights from the refusals of a kube-apiserver that is
// starting, which answers 403 to everything until it has read its RBAC rules. The server
// turns features off when it lacks their rights, and a restart must not do that.
//
// It imports nothing of this module.
package refusals

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

var errNotReady = errors.New("kube-apiserver refuses the request, and is not ready")

// Confirm makes the clients of a config pass on a 403 only from a kube-apiserver that is ready.
func Confirm(config *rest.Config) error {
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return fmt.Errorf("the address of kube-apiserver: %w", err)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &transport{next: next, readyz: base.JoinPath("readyz").String()}
	})
	return nil
}

type transport struct {
	next   http.RoundTripper
	readyz string
}

// WrappedRoundTripper lets client-go close the idle connections of next.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusForbidden || request.Body != nil && request.GetBody == nil {
		return response, err
	}
	discard(response)
	if err := t.checkReady(request); err != nil {
		return nil, err
	}
	// kube-apiserver may have become ready only after it refused.
	again := request.Clone(request.Context())
	if request.Body != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(again)
}

func (t *transport) checkReady(refused *http.Request) error {
	probe, err := http.NewRequestWithContext(refused.Context(), http.MethodGet, t.readyz, nil)
	if err != nil {
		return err
	}
	probe.Header = refused.Header.Clone() // It has the credentials.
	response, err := t.next.RoundTrip(probe)
	if err != nil {
		return err
	}
	discard(response)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%w: /readyz answers %s", errNotReady, response.Status)
	}
	return nil
}

func discard(response *http.Response) {
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
}
