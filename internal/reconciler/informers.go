package reconciler

import (
	"context"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	configinformers "nodeconfig.dev/nodeconfig/generated/informers/externalversions/config/v1alpha1"
	stateinformers "nodeconfig.dev/nodeconfig/generated/informers/externalversions/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/secrets"
)

func (c *controller) startInformers(ctx context.Context, group *wait.Group) error {
	configs := configinformers.NewClusterConfigInformer(c.own, 0, cache.Indexers{byOwner: func(obj any) ([]string, error) {
		return []string{obj.(*configv1alpha1.ClusterConfig).Spec.Component}, nil
	}})
	revisions := stateinformers.NewConfigRevisionInformer(c.own, 0, cache.Indexers{byOwner: func(obj any) ([]string, error) {
		return []string{obj.(*statev1alpha1.ConfigRevision).Spec.ConfigName}, nil
	}, byComponent: func(obj any) ([]string, error) {
		return []string{obj.(*statev1alpha1.ConfigRevision).Spec.Component}, nil
	}})
	c.configs, c.revisions = configs.GetIndexer(), revisions.GetIndexer()
	policies, approvals := newInformer(c, c.policies, &configv1alpha1.ComponentPolicy{}), newInformer(c, c.approvals, &configv1alpha1.RolloutApproval{})
	c.policyCache, c.approvalCache = policies.GetStore(), approvals.GetStore()
	changed := func(obj any) {
		if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = tombstone.Obj
		}
		switch obj := obj.(type) {
		case *configv1alpha1.ClusterConfig:
			c.component(obj.Spec.Component).arrived(obj)
			c.enqueue(obj.Spec.Component)
		case *statev1alpha1.ConfigRevision:
			c.enqueue(obj.Spec.Component)
		case *configv1alpha1.ComponentPolicy:
			c.enqueue(obj.Name)
		case *configv1alpha1.RolloutApproval:
			c.queue.Add(task{job: reviewApprovals})
			if isAccepted(obj) {
				c.enqueueAll()
			}
		}
	}
	c.secrets = secrets.NewStore(c.secretClient, secrets.Notify{Pin: c.enqueue, Any: c.enqueueAll})
	group.StartWithContext(ctx, c.secrets.Run)
	synced := []cache.InformerSynced{c.secrets.Started}
	for _, informer := range []cache.SharedIndexInformer{configs, revisions, policies, approvals} {
		if err := informer.SetTransform(trim); err != nil {
			return fmt.Errorf("setting up an informer: %w", err)
		}
		registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: changed, UpdateFunc: func(_, obj any) { changed(obj) }, DeleteFunc: changed,
		})
		if err != nil {
			return fmt.Errorf("setting up an informer: %w", err)
		}
		// After an upgrade of the image alone, the newer kinds have no CRD or no RBAC rule yet.
		// That opens no gate, because only the release's copy of a policy counts.
		var notInstalled atomic.Bool
		if informer == policies || informer == approvals {
			err = informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
				notInstalled.Store(apierrors.IsNotFound(err) || apierrors.IsForbidden(err))
				cache.DefaultWatchErrorHandler(ctx, r, err)
			})
		}
		if err != nil {
			return fmt.Errorf("setting up an informer: %w", err)
		}
		group.StartWithContext(ctx, informer.RunWithContext)
		synced = append(synced, func() bool { return registration.HasSynced() || notInstalled.Load() })
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return ctx.Err()
	}
	return nil
}

// trim drops managed fields, which are larger than the config itself, and the content of
// revisions, which the view has where it is needed.
func trim(obj any) (any, error) {
	switch obj := obj.(type) {
	case *configv1alpha1.ClusterConfig:
		obj.ManagedFields = nil
	case *statev1alpha1.ConfigRevision:
		obj.ManagedFields, obj.Spec.Content = nil, configv1alpha1.Content{Component: obj.Spec.Component}
	}
	return obj, nil
}
