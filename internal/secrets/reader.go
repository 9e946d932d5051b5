package secrets

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// ErrPinLost means that the component has no pin with that ID.
var ErrPinLost = errors.New("the pin is lost")

// Reader fetches pinned values. It caches none, so it cannot lag behind a release.
type Reader struct {
	Client corev1client.SecretsGetter
	// Requests bounds the requests to kube-apiserver that are made on behalf of nodes.
	Requests *semaphore.Weighted
}

// Value returns the value that is pinned for the component under the ID.
func (r *Reader) Value(ctx context.Context, component string, id statev1alpha1.PinID) ([]byte, error) {
	if err := r.Requests.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.Requests.Release(1)
	secret, err := r.Client.Secrets(configv1alpha1.SecretsNamespace).Get(unlogged(ctx), nameOf(id), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case apierrors.IsForbidden(err):
		return nil, errNoAccess
	case err != nil:
		return nil, fmt.Errorf("reading the Secret %s/%s: %w", configv1alpha1.SecretsNamespace, nameOf(id), err)
	default:
		if pin, ok := pinOf(secret); ok && pin.Component == component {
			return secret.Data[valueKey], nil
		}
	}
	return nil, fmt.Errorf("%w: restore the Secret %s/%s, or let the rollout of a new pin reach this node", ErrPinLost, configv1alpha1.SecretsNamespace, nameOf(id))
}
