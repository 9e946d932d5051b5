package live

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const (
	retryInterval = 2 * time.Second
	listTimeout   = 2 * time.Minute
	// watchLifetime bounds how long a dead watch, or a right that was taken away, goes unnoticed.
	watchLifetime = time.Minute
	// pollInterval applies to objects that the user may read but not watch.
	pollInterval = 10 * time.Second
	// rightsInterval is how often a user who may not list a resource is checked for new rights.
	rightsInterval = 30 * time.Second
)

// errListAgain ends a watch that cannot go on, although nothing is wrong.
var errListAgain = errors.New("list again")

// feed follows one resource. It does not use client-go's Reflector, which retries
// some failures without telling, so that an old copy would pass for a current one.
type feed struct {
	cluster  *Cluster
	resource Resource
	client   rest.Interface

	objects map[string]metav1.Object
	status  Status
}

// listing is the result of one read: of every object, or of the one with the name.
type listing struct {
	name, resourceVersion string
	objects               map[string]metav1.Object
}

func (f *feed) run(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := f.listAndWatch(ctx); err != nil && !errors.Is(err, errListAgain) {
			f.cluster.update(func() { f.status.Outage = f.status.Outage.after(err) })
		}
	}, retryInterval, 0.5, true)
}

func (f *feed) listAndWatch(ctx context.Context) error {
	access, listings, err := f.read(ctx)
	if err != nil {
		return err
	}
	objects := map[string]metav1.Object{}
	for _, l := range listings {
		maps.Copy(objects, l.objects)
	}
	f.cluster.update(func() { f.objects, f.status = objects, Status{Access: access} })

	group, ctx := errgroup.WithContext(ctx)
	for _, l := range listings {
		name, version := l.name, l.resourceVersion
		group.Go(func() error { return f.watch(ctx, name, version) })
	}
	if access == Some || access == Forbidden {
		group.Go(func() error { return listAgainAfter(ctx, rightsInterval) })
	}
	return group.Wait()
}

// read returns all that the user may read of the resource.
func (f *feed) read(ctx context.Context) (Access, []listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	switch all, err := f.list(ctx, ""); {
	case apierrors.IsNotFound(err):
		return NotInstalled, nil, nil
	case apierrors.IsForbidden(err):
		return f.readNamed(ctx)
	default:
		return All, []listing{all}, err
	}
}

func byName(name string) string {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
}

func (f *feed) request(name string, options metav1.ListOptions) *rest.Request {
	if name != "" {
		options.FieldSelector = byName(name)
	}
	return f.client.Get().Resource(string(f.resource)).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (f *feed) list(ctx context.Context, name string) (listing, error) {
	l := listing{name: name, objects: map[string]metav1.Object{}}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := f.request(name, options).Do(ctx).Get()
		if err == nil {
			l.resourceVersion, err = meta.NewAccessor().ResourceVersion(page)
		}
		return page, err
	})
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, l.add)
	return l, err
}

func (l *listing) add(item runtime.Object) error {
	object, err := slim(item)
	if err == nil {
		l.objects[object.GetName()] = object
	}
	return err
}

// watch follows the changes after a version. It always returns an error.
func (f *feed) watch(ctx context.Context, name, version string) (err error) {
	if version == "" {
		return listAgainAfter(ctx, pollInterval)
	}
	for err == nil {
		began := time.Now()
		version, err = f.watchOnce(ctx, name, version)
		if err == nil && time.Since(began) < retryInterval {
			// client-go turns some failures into an empty watch. A list reports them.
			err = errListAgain
		}
	}
	switch {
	case apierrors.IsForbidden(err):
		return listAgainAfter(ctx, pollInterval)
	case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.IsNotFound(err):
		return errListAgain
	}
	return err
}

// watchOnce returns the version that it has reached.
func (f *feed) watchOnce(ctx context.Context, name, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchLifetime+probeTimeout)
	defer cancel()
	watcher, err := f.request(name, metav1.ListOptions{
		Watch: true, ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchLifetime.Seconds())),
	}).MaxRetries(0).Watch(ctx)
	if err != nil {
		return "", err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		object, err := slim(event.Object)
		if err != nil {
			return "", err
		}
		version = object.GetResourceVersion()
		switch event.Type {
		case watch.Added, watch.Modified:
			f.cluster.update(func() { f.objects[object.GetName()] = object })
		case watch.Deleted:
			f.cluster.update(func() { delete(f.objects, object.GetName()) })
		}
	}
	return version, nil
}

func listAgainAfter(ctx context.Context, delay time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	return errListAgain
}

// slim drops the large parts of an object that no view needs.
func slim(item runtime.Object) (metav1.Object, error) {
	switch item := item.(type) {
	case *corev1.Node:
		item.Status.Images = nil
	case *nodeconfigv1alpha1.NodeConfig:
		for i := range item.Spec.Components {
			item.Spec.Components[i].Config = nil
		}
	}
	object, err := meta.Accessor(item)
	if err == nil {
		object.SetManagedFields(nil)
	}
	return object, err
}
