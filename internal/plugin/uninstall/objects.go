package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/internal/plugin/cluster"
	"nodeconfig.dev/nodeconfig/internal/plugin/installed"
)

// parallelRequests limits the load on kube-apiserver.
const parallelRequests = 8

// Uninstaller plans and carries out an uninstall.
type Uninstaller struct {
	kube     kubernetes.Interface
	metadata metadata.Interface
	own      *cluster.Client
}

// New returns an Uninstaller for a cluster.
func New(config *rest.Config) (*Uninstaller, error) {
	config = rest.CopyConfig(config)
	// It lists every resource, deprecated ones too.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	var u Uninstaller
	var errs [3]error
	u.kube, errs[0] = kubernetes.NewForConfig(config)
	u.metadata, errs[1] = metadata.NewForConfig(config)
	u.own, errs[2] = cluster.NewClient(config)
	return &u, cmp.Or(errs[:]...)
}

// resource is a collection that kube-apiserver serves.
type resource struct {
	schema.GroupVersionResource
	kind       string
	namespaced bool
}

var (
	apiServices         = resource{installed.APIServices, "APIService", false}
	crds                = resource{installed.CRDs, "CustomResourceDefinition", false}
	namespaces          = resource{corev1.SchemeGroupVersion.WithResource("namespaces"), "Namespace", false}
	secrets             = resource{corev1.SchemeGroupVersion.WithResource("secrets"), "Secret", true}
	deployments         = resource{appsv1.SchemeGroupVersion.WithResource("deployments"), "Deployment", true}
	daemonSets          = resource{appsv1.SchemeGroupVersion.WithResource("daemonsets"), "DaemonSet", true}
	leases              = resource{coordinationv1.SchemeGroupVersion.WithResource("leases"), "Lease", true}
	roleBindings        = resource{rbacv1.SchemeGroupVersion.WithResource("rolebindings"), "RoleBinding", true}
	clusterRoleBindings = resource{rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), "ClusterRoleBinding", false}
)

type object struct {
	resource resource
	metav1.ObjectMeta
}

func (o object) fullName() string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }

func (o object) String() string { return o.resource.kind + " " + o.fullName() }

// discover returns the resources that can be listed and deleted, and the API versions of
// others that do not answer. It leaves out Nodes, and Events, which no one installs.
func (u *Uninstaller) discover() (found []resource, unavailable []string, err error) {
	lists, err := u.kube.Discovery().ServerPreferredResources()
	if failed, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for version := range failed.Groups {
			if !installed.IsOwnDomain(version.Group) {
				unavailable = append(unavailable, version.String())
			}
		}
	} else if err != nil {
		return nil, nil, err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, nil, err
		}
		for _, r := range list.APIResources {
			if r.Name != "events" && r.Name != "nodes" {
				found = append(found, resource{version.WithResource(r.Name), r.Kind, r.Namespaced})
			}
		}
	}
	slices.Sort(unavailable)
	return found, unavailable, nil
}

// list returns the objects of the resources, in one namespace unless that is empty.
func (u *Uninstaller) list(ctx context.Context, namespace string, options metav1.ListOptions, resources ...resource) ([]object, error) {
	found := make([][]object, len(resources))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, r := range resources {
		if namespace != "" && !r.namespaced {
			continue
		}
		group.Go(func() error {
			list, err := u.metadata.Resource(r.GroupVersionResource).Namespace(namespace).List(ctx, options)
			switch {
			case apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
				return nil // Discovery lags behind the deletion of a CRD.
			case err != nil:
				return fmt.Errorf("listing %s: %w", r.GroupResource(), err)
			}
			for _, item := range list.Items {
				found[i] = append(found[i], object{r, item.ObjectMeta})
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// delete does not wait. It leaves alone an object that has replaced the one in the plan.
func (u *Uninstaller) delete(ctx context.Context, objects ...object) error {
	for _, o := range objects {
		if o.DeletionTimestamp != nil {
			continue
		}
		background := metav1.DeletePropagationBackground
		err := u.client(o).Delete(ctx, o.Name, metav1.DeleteOptions{PropagationPolicy: &background, Preconditions: &metav1.Preconditions{UID: &o.UID}})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting the %s: %w", o, err)
		}
	}
	return nil
}

func (u *Uninstaller) client(o object) metadata.ResourceInterface {
	return u.metadata.Resource(o.resource.GroupVersionResource).Namespace(o.Namespace)
}

func where(objects []object, keep func(object) bool) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !keep(o) })
}

func ofResource(objects []object, resources ...resource) []object {
	return where(objects, func(o object) bool { return slices.Contains(resources, o.resource) })
}
