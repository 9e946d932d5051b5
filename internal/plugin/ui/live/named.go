package live

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// readNamed reads the objects that the user's roles list under resourceNames.
func (f *feed) readNamed(ctx context.Context) (Access, []listing, error) {
	names, err := f.permittedNames(ctx)
	if err != nil {
		return Unread, nil, err
	}
	listings := make([]listing, len(names))
	var group errgroup.Group
	group.SetLimit(8)
	for i, name := range names {
		group.Go(func() error {
			l, err := f.readOne(ctx, name)
			if apierrors.IsForbidden(err) {
				return nil // The review also has the rules of one namespace, which do not apply.
			}
			listings[i] = l
			return err
		})
	}
	err = group.Wait()
	listings = slices.DeleteFunc(listings, func(l listing) bool { return l.name == "" })
	if len(listings) == 0 {
		return Forbidden, nil, err
	}
	return Some, listings, err
}

// readOne returns a listing with no resourceVersion if the user may only get the object.
func (f *feed) readOne(ctx context.Context, name string) (listing, error) {
	l, err := f.list(ctx, name)
	if !apierrors.IsForbidden(err) {
		return l, err
	}
	object, err := f.client.Get().Resource(string(f.resource)).Name(name).Do(ctx).Get()
	switch {
	case apierrors.IsNotFound(err):
		return l, nil
	case err == nil:
		err = l.add(object)
	}
	return l, err
}

func (f *feed) permittedNames(ctx context.Context) ([]string, error) {
	// A review must name a namespace. It includes the cluster-wide rules.
	review, err := f.cluster.reviews.Create(ctx, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: metav1.NamespaceDefault},
	}, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	covers := func(values []string, wanted ...string) bool {
		return sets.New(values...).HasAny(append(wanted, "*")...)
	}
	names := sets.New[string]()
	for _, rule := range review.Status.ResourceRules {
		if covers(rule.APIGroups, f.client.APIVersion().Group) && covers(rule.Resources, string(f.resource)) && covers(rule.Verbs, "get", "list") {
			names.Insert(rule.ResourceNames...)
		}
	}
	return sets.List(names.Delete("")), nil
}
