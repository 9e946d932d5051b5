package secrets

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
)

const (
	// retryInterval is how often the store tries again while it cannot list the Secrets.
	retryInterval = 3 * time.Second
	// pinsByComponent is the index of pins.
	pinsByComponent = "component"
)

var errNoAccess = errors.New("the server may not read Secrets in the namespace " + configv1alpha1.SecretsNamespace +
	"; apply this version's install manifests, which have the namespace and its Role")

// Client is a client for the Secrets of the one namespace.
type Client interface {
	List(context.Context, metav1.ListOptions) (*corev1.SecretList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	Create(context.Context, *corev1.Secret, metav1.CreateOptions) (*corev1.Secret, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Store follows the namespace for one term of a leader. It is safe for concurrent use.
type Store struct {
	client Client
	notify Notify
	// state is nil until the first list has succeeded or failed.
	state atomic.Pointer[state]
}

// state has either the namespace's Secrets, or why they cannot be read.
type state struct {
	secrets cache.Indexer
	err     error
}

// Notify has the functions that a Store calls after a change.
type Notify struct {
	// Pin is for a pin of the component, and Any for what can concern any component.
	Pin func(component string)
	Any func()
}

// NewStore returns a Store. Run starts it.
func NewStore(client Client, notify Notify) *Store { return &Store{client: client, notify: notify} }

// Started reports whether the first list has succeeded or failed. The other methods need that.
func (s *Store) Started() bool { return s.state.Load() != nil }

// Run follows the namespace until ctx ends. Without access it keeps trying.
func (s *Store) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := s.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if old := s.state.Swap(&state{err: err}); old == nil || old.err == nil || old.err.Error() != err.Error() {
			klog.FromContext(ctx).Info("Holding the configs that name secrets", "cause", err)
			s.notify.Any()
		}
	}, retryInterval)
}

// follow returns when ctx ends, the first list fails, or access is refused. The
// informer itself recovers from other errors, and its cache stays in use meanwhile.
func (s *Store) follow(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	informer := cache.NewSharedIndexInformer(s.listWatch(), &corev1.Secret{}, 0, cache.Indexers{pinsByComponent: func(obj any) ([]string, error) {
		if pin, ok := pinOf(obj.(*corev1.Secret)); ok {
			return []string{pin.Component}, nil
		}
		return nil, nil
	}})
	_, handlerErr := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: s.changed, DeleteFunc: s.changed,
		UpdateFunc: func(old, obj any) {
			s.changed(old)
			s.changed(obj)
		},
	})
	failed := func(ctx context.Context, r *cache.Reflector, err error) {
		switch {
		case apierrors.IsForbidden(err):
			stop(errNoAccess)
		case r.LastSyncResourceVersion() == "":
			stop(fmt.Errorf("the server cannot list the Secrets in the namespace %s: %w", configv1alpha1.SecretsNamespace, err))
		default:
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}
	if err := errors.Join(handlerErr, informer.SetTransform(trim), informer.SetWatchErrorHandlerWithContext(failed)); err != nil {
		return fmt.Errorf("setting up the informer for Secrets: %w", err)
	}
	var running wait.Group
	running.StartWithContext(ctx, informer.RunWithContext)
	if cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		s.state.Store(&state{secrets: informer.GetIndexer()})
		s.notify.Any()
	}
	running.Wait()
	return context.Cause(ctx)
}

func (s *Store) listWatch() cache.ListerWatcher {
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// A stale list would show a new leader an old value, which it would roll out.
			options.ResourceVersion = ""
			return s.client.List(unlogged(ctx), options)
		},
		WatchFuncWithContext: s.client.Watch,
	}, s.client)
}

func (s *Store) changed(obj any) {
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if secret, ok := obj.(*corev1.Secret); ok {
		if pin, ok := pinOf(secret); ok {
			s.notify.Pin(pin.Component)
			return
		}
	}
	s.notify.Any()
}

// trim drops the data that no config may use, and kubectl's copy of it in an annotation.
func trim(obj any) (any, error) {
	if secret, ok := obj.(*corev1.Secret); ok {
		secret.ManagedFields = nil
		if _, isPin := pinOf(secret); !isPin {
			secret.Annotations = nil
			if secret.Labels[configv1alpha1.ComponentLabel] == "" {
				secret.Data = nil
			}
		}
	}
	return obj, nil
}
