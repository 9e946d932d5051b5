package installed

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Names from the manifests and the server.
const (
	ServerNamespace = "nodeconfig-system"
	AgentsNamespace = "nodeconfig-agents"
	// Server and Agent name a workload and its ServiceAccount, and are its value of NameLabel.
	Server = "nodeconfig-apiserver"
	Agent  = "nodeconfig-agent"

	APIService  = "v1alpha1." + nodeconfigv1alpha1.GroupName
	Lease       = "nodeconfig-reconciler"
	RollCall    = "nodeconfig-roll-call"
	ServingCert = "nodeconfig-serving-cert"
	TeamsPolicy = "nodeconfig-teams"

	NameLabel = "app.kubernetes.io/name"
	// PartOf selects the objects of the manifests.
	PartOf = "app.kubernetes.io/part-of=nodeconfig"
)

// Resources that client-go has no typed client for.
var (
	APIServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
	CRDs        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// IsOwnDomain reports whether an API group, or the prefix of a key, is nodeconfig's.
func IsOwnDomain(domain string) bool {
	return domain == nodeconfigv1alpha1.GroupName || strings.HasSuffix(domain, "."+nodeconfigv1alpha1.GroupName)
}

// ServerFlag returns the value of one of the server's flags, which is "true" if it stands
// alone at the end or before another flag, and "" if it is not given. deployment may be nil.
func ServerFlag(deployment *appsv1.Deployment, name string) (value string) {
	if deployment == nil {
		return ""
	}
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for i, arg := range container.Args {
			rest, isSet := strings.CutPrefix(arg, "--"+name+"=")
			switch {
			case isSet:
				value = rest
			case arg != "--"+name:
			case i+1 < len(container.Args) && !strings.HasPrefix(container.Args[i+1], "-"):
				value = container.Args[i+1]
			default:
				value = "true"
			}
		}
	}
	return value
}

// Duration returns how long the Lease lasts without a renewal.
func Duration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// IsRenewed reports whether a replica renews or takes the Lease within its duration. It
// compares no times, because this machine's clock may differ from the server's.
func IsRenewed(ctx context.Context, kube kubernetes.Interface, lease *coordinationv1.Lease) (renewed bool, err error) {
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		return false, nil
	}
	deadline := time.Now().Add(Duration(lease))
	err = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		last := time.Now().After(deadline)
		now, err := kube.CoordinationV1().Leases(lease.Namespace).Get(ctx, lease.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err == nil && ptr.Deref(now.Spec.HolderIdentity, "") == "":
			return true, nil
		case err != nil:
			return false, err
		}
		renewed = !now.Spec.RenewTime.Equal(lease.Spec.RenewTime)
		return renewed || last, nil
	})
	return renewed, err
}
