package nodeconfig

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet"
	"nodeconfig.dev/nodeconfig/internal/fleet/watchcache"
)

// reader serves NodeConfigs. What it returns shares memory, and must not be changed.
type reader interface {
	Get(ctx context.Context, name, resourceVersion string) (*v1alpha1.NodeConfig, error)
	List(context.Context, watchcache.Selection, watchcache.Page) (*v1alpha1.NodeConfigList, error)
	Watch(context.Context, watchcache.Selection, watchcache.Start) (watch.Interface, error)
	LongestName() int
}

// NewStorage returns the storage of nodeconfigs and of its subresources, by path.
func NewStorage(view *fleet.View) map[string]rest.Storage {
	if view == nil {
		view = &fleet.View{} // for a program that only looks at the resources and their verbs
	}
	return map[string]rest.Storage{
		"nodeconfigs":           &storage{getter{reader: view.NodeConfigs}},
		"nodeconfigs/status":    &statusStorage{getter{reader: view.NodeConfigs}, view.Reports},
		"nodeconfigs/secrets":   &secretStorage{view.NodeConfigs, view.Pins},
		"nodeconfigs/heartbeat": &heartbeatStorage{view.Heartbeats},
	}
}

// getter is what the resource and its status have in common.
type getter struct{ reader reader }

func (*getter) New() runtime.Object { return &v1alpha1.NodeConfig{} }
func (*getter) Destroy()            {}

func (g *getter) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return g.reader.Get(ctx, name, options.ResourceVersion)
}

// storage has no write verbs, so that discovery keeps backup tools and the
// garbage collector away from it.
type storage struct{ getter }

var (
	_ rest.Getter               = &storage{}
	_ rest.Lister               = &storage{}
	_ rest.Watcher              = &storage{}
	_ rest.Scoper               = &storage{}
	_ rest.ShortNamesProvider   = &storage{}
	_ rest.SingularNameProvider = &storage{}
)

func (*storage) NewList() runtime.Object { return &v1alpha1.NodeConfigList{} }
func (*storage) NamespaceScoped() bool   { return false }
func (*storage) ShortNames() []string    { return []string{"ncfg"} }
func (*storage) GetSingularName() string { return "nodeconfig" }

func (s *storage) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	selected, err := selection(options)
	if err != nil {
		return nil, err
	}
	if options.Continue != "" && options.ResourceVersion != "" && options.ResourceVersion != "0" {
		return nil, apierrors.NewBadRequest("a resourceVersion cannot be given with a continue token, which holds its own")
	}
	return s.reader.List(ctx, selected, watchcache.Page{
		ResourceVersion: options.ResourceVersion,
		Exact:           options.ResourceVersionMatch == metav1.ResourceVersionMatchExact,
		Limit:           options.Limit,
		Continue:        options.Continue,
	})
}

func (s *storage) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	selected, err := selection(options)
	if err != nil {
		return nil, err
	}
	return s.reader.Watch(ctx, selected, watchcache.Start{
		ResourceVersion: options.ResourceVersion,
		InitialEvents:   ptr.Deref(options.SendInitialEvents, options.ResourceVersion == "" || options.ResourceVersion == "0"),
		Bookmarks:       options.AllowWatchBookmarks,
	})
}

// selection honours every selector or refuses it. RBAC authorizes a list for
// resourceNames by its selector, so one that was ignored would leak other nodes.
func selection(options *internalversion.ListOptions) (watchcache.Selection, error) {
	byLabel, byField := options.LabelSelector, options.FieldSelector
	if byLabel == nil {
		byLabel = labels.Everything()
	}
	if byField == nil {
		byField = fields.Everything()
	}
	for _, requirement := range byField.Requirements() {
		if requirement.Field != metav1.ObjectNameField {
			return watchcache.Selection{}, apierrors.NewBadRequest(fmt.Sprintf(
				"field %q cannot be selected on; NodeConfigs support only %s", requirement.Field, metav1.ObjectNameField))
		}
	}
	if options.ShardSelector != "" {
		return watchcache.Selection{}, apierrors.NewBadRequest("NodeConfigs do not support shardSelector; select by label")
	}
	if byLabel.Empty() && byField.Empty() {
		return watchcache.Selection{}, nil
	}
	name, _ := byField.RequiresExactMatch(metav1.ObjectNameField)
	return watchcache.Selection{Name: name, Matches: func(name string, set labels.Labels) bool {
		return byLabel.Matches(set) && (byField.Empty() || byField.Matches(fields.Set{metav1.ObjectNameField: name}))
	}}, nil
}
