package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Nothing tells the server that its rights have changed, so it asks again after these times.
const (
	deniedRecheck  = 5 * time.Second
	allowedRecheck = time.Minute
)

const (
	oldManifests = "the CRDs or RBAC rules of this version are missing; apply its manifests with the overlay maintenance"
	noRights     = "the server may not drain nodes; install the overlay maintenance (artifacts/overlays/maintenance)"
	crdDeleted   = "the CRD of MaintenancePolicies is being deleted"
)

// drainRights are what the overlay maintenance grants.
var drainRights = []authorizationv1.ResourceAttributes{
	{Verb: "create", Resource: "pods", Subresource: "eviction"},
	{Verb: "list", Resource: "pods"},
	{Verb: "patch", Resource: "nodes"},
	{Verb: "patch", Resource: "nodes", Subresource: "status"},
}

// access is whether the cluster lets the server drain nodes.
type access struct {
	denied, noPolicies, uninstalling bool
	// granted is true if the last check found every right.
	granted   bool
	recheckAt time.Time
}

func isNotInstalled(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// off returns why no permit can be given, or "". Policies that cannot be read may
// forbid anything, so their absence permits nothing.
func (m *maintainer) off() string {
	var reason string
	switch {
	case m.access.noPolicies:
		reason = oldManifests
	case m.access.uninstalling:
		reason = crdDeleted
	case m.access.denied:
		reason = noRights
	}
	return cmp.Or(m.ledger.unusable, reason)
}

func (m *maintainer) checkAccess(ctx context.Context) error {
	m.access.recheckAt = time.Now().Add(deniedRecheck)
	for _, right := range drainRights {
		review, err := m.core.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}, metav1.CreateOptions{})
		if err != nil && !isNotInstalled(err) {
			return fmt.Errorf("checking the right to drain nodes: %w", err)
		}
		if err != nil || !review.Status.Allowed {
			// A starting kube-apiserver may have read only some RBAC rules, so a loss counts when it is seen twice.
			m.access.denied, m.access.granted = !m.access.granted, false
			return nil
		}
	}
	if m.off() == "" {
		m.access.recheckAt = time.Now().Add(allowedRecheck)
	}
	m.access.denied, m.access.granted = false, true
	return m.checkUninstalling(ctx)
}

// checkUninstalling keeps the deletion of the CRD, which deletes every policy, from opening every window.
func (m *maintainer) checkUninstalling(ctx context.Context) error {
	deleting, err := m.isBeingUninstalled(ctx, "maintenancepolicies")
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	m.access.uninstalling = deleting
	return nil
}
