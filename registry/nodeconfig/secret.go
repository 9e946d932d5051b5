package nodeconfig

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/secrets"
)

// secretStorage serves nodeconfigs/NODE/secrets/ID. The authorizer has checked that
// the caller is that node. The answer is the bare value and no API object, so that
// no audit level records it.
type secretStorage struct {
	reader reader
	pins   *secrets.Reader
}

var _ rest.Connecter = &secretStorage{}

func (*secretStorage) New() runtime.Object      { return &v1alpha1.NodeConfig{} }
func (*secretStorage) Destroy()                 {}
func (*secretStorage) ConnectMethods() []string { return []string{http.MethodGet} }

// NewConnectOptions asks for the paths below the subresource, and has no options.
func (*secretStorage) NewConnectOptions() (runtime.Object, bool, string) { return nil, true, "" }

func (s *secretStorage) Connect(ctx context.Context, node string, _ runtime.Object, _ rest.Responder) (http.Handler, error) {
	info, ok := request.RequestInfoFrom(ctx)
	if !ok || len(info.Parts) != 4 {
		return nil, apierrors.NewBadRequest("ask for nodeconfigs/NODE/secrets/ID, with an ID from the node's spec.components[].secrets")
	}
	value, err := s.value(ctx, node, info.Parts[3])
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = w.Write(value) // the client has gone, and will ask again
	}), nil
}

func (s *secretStorage) value(ctx context.Context, node, id string) ([]byte, error) {
	// Without a resourceVersion, no replica answers from a config that the node has lost.
	config, err := s.reader.Get(ctx, node, "")
	if err != nil {
		return nil, err
	}
	component, used := userOf(config, id)
	if !used {
		return nil, secretNotFound(id, fmt.Sprintf("no config that node %q is served has a secret with this ID; get its NodeConfig again", node))
	}
	value, err := s.pins.Value(ctx, component, statev1alpha1.PinID(id))
	switch {
	case errors.Is(err, secrets.ErrPinLost):
		return nil, secretNotFound(id, err.Error())
	case err != nil:
		return nil, apierrors.NewServiceUnavailable(err.Error())
	}
	return value, nil
}

// userOf returns the component that has a secret with the ID.
func userOf(config *v1alpha1.NodeConfig, id string) (name string, used bool) {
	for _, component := range config.Spec.Components {
		for _, other := range component.Secrets {
			if other == id {
				return component.Name, true
			}
		}
	}
	return "", false
}

func secretNotFound(id, message string) error {
	err := apierrors.NewNotFound(v1alpha1.Resource("nodeconfigs/secrets"), id)
	err.ErrStatus.Message = message
	return err
}
