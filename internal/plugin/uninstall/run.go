package uninstall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// Progress is told of each step before it starts.
type Progress func(step string)

// CheckRights returns an error if the user could carry out only a part of the plan.
func (u *Uninstaller) CheckRights(ctx context.Context, p *Plan) error {
	var needed []authorizationv1.ResourceAttributes
	need := func(verb string, r resource, subresource, namespace string) {
		right := authorizationv1.ResourceAttributes{Verb: verb, Group: r.Group, Resource: r.Resource, Subresource: subresource, Namespace: namespace}
		if !slices.Contains(needed, right) {
			needed = append(needed, right)
		}
	}
	for _, o := range p.objects {
		need("delete", o.resource, "", o.Namespace)
	}
	for _, r := range p.stored {
		need("patch", r, "", "")
	}
	if nodes := (resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("nodes")}); len(p.marked) > 0 {
		need("patch", nodes, "", "")
		need("patch", nodes, "status", "")
	}
	var missing []string
	for _, right := range needed {
		review, err := u.kube.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if text := right.Verb + " " + right.Resource; !review.Status.Allowed && !slices.Contains(missing, text) {
			missing = append(missing, text)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("you may not %s; run this as a cluster administrator", terminal.Sample(missing, len(missing)))
	}
	return nil
}

// Run carries out the plan, and returns once everything is gone.
func (u *Uninstaller) Run(ctx context.Context, p *Plan, progress Progress) error {
	rest := p.objects
	take := func(step string, objects []object) error {
		if len(objects) == 0 {
			return nil
		}
		progress(step)
		rest = where(rest, func(o object) bool {
			return !slices.ContainsFunc(objects, func(taken object) bool { return taken.UID == o.UID })
		})
		return u.delete(ctx, objects...)
	}
	for _, step := range []func() error{
		// A drain may have finished while the user read the plan.
		func() error { return u.CheckPermits(ctx, p) },
		// While an APIService does not answer, no namespace can finish deleting.
		func() error { return take("Deleting the APIService", ofResource(rest, apiServices)) },
		// A replica on a node that is cut off outlives its Deployment, but can do nothing without rights.
		func() error {
			return take("Stopping the server and the agents", slices.Concat(ofResource(rest, deployments, daemonSets), ofResource(rest, clusterRoleBindings, roleBindings)))
		},
		func() error { return u.awaitNoLeader(ctx, ofResource(rest, leases)) },
		func() error { return u.delete(ctx, ofResource(rest, leases)...) },
		// From here on, nothing can cordon a node or withdraw a config.
		func() error { return u.uncordon(ctx, progress) },
		// The records are found through the other objects, so they go first.
		func() error { return take("Deleting the Helm release", p.helmRecords) },
		func() error { return take("Deleting the CRDs and their objects", ofResource(rest, crds)) },
		func() error { return u.removeFinalizers(ctx, p.stored) },
		func() error {
			return take("Deleting the other objects", where(rest, func(o object) bool { return o.resource != namespaces && !p.deletesNamespace(o.Namespace) }))
		},
		func() error { return take("Deleting the namespaces", ofResource(rest, namespaces)) },
		func() error { return u.awaitGone(ctx, p) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (u *Uninstaller) awaitNoLeader(ctx context.Context, objects []object) error {
	for _, o := range objects {
		for renewed, holder := true, ""; renewed; {
			lease, err := u.kube.CoordinationV1().Leases(o.Namespace).Get(ctx, o.Name, metav1.GetOptions{})
			if err == nil {
				holder = ptr.Deref(lease.Spec.HolderIdentity, "")
				renewed, err = installed.IsRenewed(ctx, u.kube, lease)
			}
			switch {
			case apierrors.IsNotFound(err):
				renewed = false
			case err != nil && ctx.Err() != nil:
				return fmt.Errorf("the server %s may still be running, because it holds the %s; stop it", holder, o)
			case err != nil:
				return err
			}
		}
	}
	return nil
}

// removeFinalizers removes those that only the server would. It runs after the deletion
// of the CRDs, so no new object can arrive.
func (u *Uninstaller) removeFinalizers(ctx context.Context, stored []resource) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		objects, err := u.list(ctx, "", metav1.ListOptions{}, stored...)
		if err != nil {
			return err
		}
		var conflict error
		for _, o := range objects {
			others := slices.DeleteFunc(slices.Clone(o.Finalizers), func(finalizer string) bool {
				domain, _, _ := strings.Cut(finalizer, "/")
				return installed.IsOwnDomain(domain)
			})
			if len(others) == len(o.Finalizers) {
				continue
			}
			// A resourceVersion would conflict with the deletion, which is marking these objects now.
			patch, err := json.Marshal([]map[string]any{
				{"op": "test", "path": "/metadata/finalizers", "value": o.Finalizers},
				{"op": "replace", "path": "/metadata/finalizers", "value": others},
			})
			if err != nil {
				return err
			}
			_, err = u.client(o).Patch(ctx, o.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
			switch {
			case apierrors.IsInvalid(err), apierrors.IsConflict(err):
				conflict = apierrors.NewConflict(o.resource.GroupResource(), o.Name, err)
			case err != nil && !apierrors.IsNotFound(err):
				return fmt.Errorf("removing the finalizer of the %s: %w", o, err)
			}
		}
		return conflict
	})
}

func (u *Uninstaller) awaitGone(ctx context.Context, p *Plan) error {
	left := p.objects
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var still []object
		for _, o := range left {
			now, err := u.client(o).Get(ctx, o.Name, metav1.GetOptions{})
			switch {
			case apierrors.IsNotFound(err):
				continue
			case err != nil:
				return false, err
			case now.UID != o.UID:
				return false, fmt.Errorf("something has created the %s again; stop the tool that applies it", o)
			case o.resource == namespaces:
				if err := u.releaseStrandedPods(ctx, o.Name); err != nil {
					return false, err
				}
			}
			still = append(still, object{o.resource, now.ObjectMeta})
		}
		left = still
		return len(left) == 0, nil
	})
	if err == nil || !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	problems := []error{errors.New("the time is up")}
	for _, o := range where(left, func(o object) bool { return !p.deletesNamespace(o.Namespace) }) {
		problems = append(problems, fmt.Errorf("the %s is still being deleted: %s", o, u.obstacle(ctx, p, o)))
	}
	return errors.Join(problems...)
}

// obstacle says what a deleted object waits for, as far as that can be read.
func (u *Uninstaller) obstacle(ctx context.Context, p *Plan, o object) string {
	var causes []string
	switch o.resource {
	case namespaces:
		if namespace, err := u.kube.CoreV1().Namespaces().Get(ctx, o.Name, metav1.GetOptions{}); err == nil {
			for _, condition := range namespace.Status.Conditions {
				if condition.Status == corev1.ConditionTrue {
					causes = append(causes, condition.Message)
				}
			}
		}
	case crds:
		stored, _ := u.list(ctx, "", metav1.ListOptions{}, p.stored...)
		for _, held := range where(stored, func(held object) bool { return held.resource.GroupResource().String() == o.Name }) {
			causes = append(causes, fmt.Sprintf("the %s has the finalizers %v of another program", held, held.Finalizers))
		}
	}
	if len(causes) == 0 {
		return fmt.Sprintf("it waits for kube-controller-manager, or for its finalizers %v", o.Finalizers)
	}
	return terminal.Sample(causes, len(causes))
}
