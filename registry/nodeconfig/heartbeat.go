package nodeconfig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/registry/rest"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/heartbeats"
)

// heartbeatStorage serves nodeconfigs/NODE/heartbeat.
type heartbeatStorage struct{ service *heartbeats.Service }

var _ rest.Connecter = &heartbeatStorage{}

func (*heartbeatStorage) New() runtime.Object      { return &v1alpha1.NodeConfig{} }
func (*heartbeatStorage) Destroy()                 {}
func (*heartbeatStorage) ConnectMethods() []string { return []string{http.MethodPost} }

func (*heartbeatStorage) NewConnectOptions() (runtime.Object, bool, string) { return nil, false, "" }

func (s *heartbeatStorage) Connect(ctx context.Context, node string, _ runtime.Object, responder rest.Responder) (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		components := request.URL.Query()[v1alpha1.HeartbeatComponentParameter]
		if err := validateHeartbeat(components); err != nil {
			responder.Error(err)
			return
		}
		interval, err := s.service.Beat(ctx, node, components)
		if err != nil {
			responder.Error(err)
			return
		}
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(v1alpha1.HeartbeatResponse{IntervalMilliseconds: interval.Milliseconds()}) // the client has gone
	}), nil
}

func validateHeartbeat(components []string) error {
	if len(components) == 0 || len(components) > v1alpha1.MaxReports {
		return apierrors.NewBadRequest(fmt.Sprintf("a heartbeat names 1 to %d components, as in ?component=a&component=b; this one names %d", v1alpha1.MaxReports, len(components)))
	}
	for _, component := range components {
		if problems := validation.IsDNS1123Label(component); len(problems) > 0 {
			return apierrors.NewBadRequest(fmt.Sprintf("%.80q is not a component's name: %s", component, strings.Join(problems, "; ")))
		}
	}
	return nil
}
