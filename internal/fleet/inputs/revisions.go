package inputs

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

const (
	retryInterval   = 500 * time.Millisecond
	parallelFetches = 8
)

type revisionGetter interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (*statev1alpha1.ConfigRevision, error)
}

// releaseResolver is the kind of the release stream. Revisions are not a stream
// of their own. They never change, so a release's revisions are fetched before
// it is delivered, and no release can be seen ahead of them.
type releaseResolver struct {
	revisions revisionGetter
	// delivered has the latest release of each component. The stream's applying lock guards it.
	delivered map[string]Release
}

func newReleaseResolver(revisions revisionGetter) *releaseResolver {
	return &releaseResolver{revisions: revisions, delivered: map[string]Release{}}
}

func (*releaseResolver) example() runtime.Object { return &statev1alpha1.ComponentRelease{} }

func (*releaseResolver) trim(obj metav1.Object) { obj.SetManagedFields(nil) }

func (r *releaseResolver) fill(ctx context.Context, batch *Batch, changed map[string]metav1.Object) error {
	batch.Releases = map[string]Release{}
	for name, obj := range changed {
		stored, _ := obj.(*statev1alpha1.ComponentRelease)
		release, err := r.resolve(ctx, stored, "")
		if err != nil {
			return err
		}
		batch.Releases[name] = release
	}
	maps.Copy(r.delivered, batch.Releases)
	maps.DeleteFunc(r.delivered, func(_ string, release Release) bool { return release.Release == nil })
	return nil
}

// resolve finds the revisions of a release, which is nil for a deletion. It
// fetches refetch and those that it does not have. It fails only when ctx ends.
func (r *releaseResolver) resolve(ctx context.Context, stored *statev1alpha1.ComponentRelease, refetch string) (Release, error) {
	if stored == nil {
		return Release{}, nil
	}
	if err := cmp.Or(rollout.CheckFormat(&stored.Spec), tolerant.DecodeError(stored)); err != nil {
		return Release{Stored: stored, Err: err}, nil
	}
	sources, wanted := map[string]*render.Source{}, sets.New[string]()
	if known := r.delivered[stored.Name]; known.Release != nil {
		maps.Copy(sources, known.Sources)
	}
	for _, revision := range rollout.RevisionsInUse(&stored.Spec) {
		if source := sources[revision]; source == nil || source.IsMissing() || revision == refetch {
			wanted.Insert(revision)
		}
	}
	var mu sync.Mutex // guards sources
	var group errgroup.Group
	group.SetLimit(parallelFetches)
	for revision := range wanted {
		group.Go(func() error {
			source, err := r.fetch(ctx, revision)
			mu.Lock()
			defer mu.Unlock()
			sources[revision] = source
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Release{}, err
	}
	return Release{Release: rollout.NewRelease(&stored.Spec, func(revision string) *render.Source { return sources[revision] }), Stored: stored}, nil
}

// fetch returns nil for a revision that is gone, damaged or cannot be decoded.
func (r *releaseResolver) fetch(ctx context.Context, name string) (source *render.Source, err error) {
	err = wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		switch revision, err := r.revisions.Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
		case err != nil:
			klog.FromContext(ctx).Error(err, "Fetching a released revision", "revision", name)
			return false, nil
		case tolerant.DecodeError(revision) != nil:
			logIfUndecodable(ctx, "configrevisions", revision)
		default:
			source = rollout.CompileRevision(revision)
		}
		return true, nil
	})
	return source, err
}

// outdated returns the delivered release that is wrong about whether the revision exists, or nil.
func (r *releaseResolver) outdated(revision string, exists bool) *statev1alpha1.ComponentRelease {
	for _, release := range r.delivered {
		if source := release.Sources[revision]; source != nil && source.IsMissing() == exists {
			return release.Stored
		}
	}
	return nil
}

// followRevisions notices when a revision in use is deleted, comes back or is
// repaired, so that a replica which has it in memory serves the same as one that
// starts later.
func (in *Inputs) followRevisions(ctx context.Context) {
	resource := statev1alpha1.SchemeGroupVersion.WithResource("configrevisions")
	informer := metadatainformer.NewFilteredMetadataInformer(in.clients.Metadata, resource, "", 0, nil, nil).Informer()
	changed := func(obj any, exists bool) {
		if name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(obj); err == nil {
			in.recheckRevision(ctx, name, exists)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(obj, true) },
		UpdateFunc: func(_, obj any) { changed(obj, true) },
		DeleteFunc: func(obj any) { changed(obj, false) },
	})
	if err != nil {
		klog.FromContext(ctx).Error(err, "Following revisions")
	}
	informer.RunWithContext(ctx)
}

func (in *Inputs) recheckRevision(ctx context.Context, revision string, exists bool) {
	s := in.streams[releaseStream]
	s.applying.Lock()
	stored := in.releases.outdated(revision, exists)
	s.applying.Unlock()
	if stored == nil {
		return
	}
	// The revision may have been pruned after a release that is still on its way here.
	err := wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) { return s.catchUp().wait(ctx) == nil, nil })
	if err != nil {
		return
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	stored = in.releases.outdated(revision, exists)
	if stored == nil {
		return
	}
	release, err := in.releases.resolve(ctx, stored, revision)
	if err == nil {
		in.releases.delivered[stored.Name] = release
		s.sink.Commit(Batch{Stream: s.index, Releases: map[string]Release{stored.Name: release}})
	}
}
