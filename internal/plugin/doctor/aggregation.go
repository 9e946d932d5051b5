package doctor

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

// apiService has the fields of an APIService that the checks read.
type apiService struct {
	Spec struct {
		Service struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"service"`
		CABundle              []byte `json:"caBundle"`
		InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

const fixFrontProxy = "give kube-apiserver --requestheader-client-ca-file, and a --proxy-client-cert-file that this CA has signed for one of --requestheader-allowed-names"

func (e *exam) checkAggregation(ctx context.Context, f *findings) {
	e.checkRoute(f)
	authentication, err := e.kube.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "extension-apiserver-authentication", metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && authentication.Data["requestheader-client-ca-file"] == "":
		f.add(Problem, fixFrontProxy, "the aggregation layer is off: kube-apiserver publishes no request-header CA")
	case err != nil && e.server.err != nil: // If the server answers, the layer works.
		f.failed("the ConfigMap kube-system/extension-apiserver-authentication", err)
	}
}

func (e *exam) checkRoute(f *findings) {
	available := meta.FindStatusCondition(e.apiService.value.Status.Conditions, "Available")
	const hangs = "; until it does, no namespace can finish deleting"
	switch err := e.server.err; {
	case err == nil:
		f.ok("kube-apiserver reaches the server")
	case apierrors.IsNotFound(e.apiService.err), apierrors.IsNotFound(err) && e.apiService.err != nil:
		f.add(Problem, applyAgain, "the APIService %s is missing, so agents get no config", installed.APIService)
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		f.add(Problem, fixFrontProxy, "the server does not accept the users that kube-apiserver passes on: %v", err)
	case strings.Contains(err.Error(), "x509:"):
		f.add(Problem, "make the APIService's caBundle match the serving certificate, and tell your GitOps tool to ignore spec.caBundle",
			"kube-apiserver does not trust the server's certificate: %v", err)
	case apierrors.IsInternalError(err):
		f.add(Problem, applyAgain+", so that the server may review access; then read its log", "the server answers with an error: %v", err)
	case available != nil && available.Status != metav1.ConditionTrue:
		f.add(Problem, e.routeRemedy(available.Reason, available.Message), "the server does not answer (%s: %s)"+hangs, available.Reason, available.Message)
	default:
		f.add(Problem, e.routeRemedy("", ""), "the server does not answer (%v)"+hangs, err)
	}
}

// routeRemedy takes the reason and the message of the APIService's condition Available.
func (e *exam) routeRemedy(reason, message string) string {
	pods := fmt.Sprintf("get a replica ready; see kubectl -n %s get pods", e.namespace)
	switch {
	case reason == "ServiceNotFound", reason == "ServicePortError":
		return applyAgain + ", to restore the Service"
	case reason == "EndpointsNotFound", reason == "MissingEndpoints":
		return pods
	case strings.HasSuffix(message, ": 401"), strings.HasSuffix(message, ": 403"):
		return fixFrontProxy
	}
	return pods + "; if one is ready, let the control plane reach its port, which may need a firewall rule or the overlay host-network"
}
