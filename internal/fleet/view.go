package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"nodeconfig.dev/nodeconfig/internal/fleet/heartbeats"
	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/fleet/reports"
	"nodeconfig.dev/nodeconfig/internal/fleet/watchcache"
	"nodeconfig.dev/nodeconfig/internal/liveness"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/secrets"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// maxNodeRequests stays within the 100 streams of one connection to kube-apiserver.
// Past them, every waiting request would dial a connection of its own.
const maxNodeRequests = 64

// Options configure a View.
type Options struct {
	// PodNamespaces are the namespaces whose Pods expressions can see. With none,
	// the variable pods is off.
	PodNamespaces []string
	// Namespace is the server's own.
	Namespace string
	// AgentLostAfter is the longest time from an agent's last heartbeat to its mark.
	AgentLostAfter time.Duration
}

// View is one replica's view of the fleet.
type View struct {
	*inputs.Inputs
	NodeConfigs *watchcache.Cache
	Reports     *reports.Store
	Pins        *secrets.Reader
	Heartbeats  *heartbeats.Service

	renderCache   *render.Cache
	podNamespaces []string
	// releases is replaced on every change, so that it can be read without a lock.
	releases atomic.Pointer[map[string]inputs.Release]
	// unrendered has a token while there may be objects that nobody has rendered.
	unrendered chan struct{}

	// committing admits one batch at a time, and guards the fields below. Nothing
	// is rendered or fetched while it is held.
	committing sync.Mutex
	builder    *rendering.Builder
	subscriber func(rendering.Notice)
}

// New returns a View of the cluster that config leads to. Run starts it.
func New(config *rest.Config, options Options) (*View, error) {
	clients, err := newClients(config)
	if err != nil {
		return nil, err
	}
	v := &View{
		renderCache: render.NewCache(), podNamespaces: slices.Compact(slices.Sorted(slices.Values(options.PodNamespaces))),
		unrendered: make(chan struct{}, 1),
	}
	v.releases.Store(&map[string]inputs.Release{})
	v.builder = rendering.NewBuilder(v.renderCache, v.podNamespaces)
	v.Inputs = inputs.New(clients, v.podNamespaces, v)
	v.NodeConfigs = watchcache.New(v.Inputs, inputs.StreamCount(v.podNamespaces), v.builder.UnversionedInputs())
	v.Reports = &reports.Store{Client: clients.State.NodeReports(), Cache: v.NodeConfigs, Inputs: v.Inputs, Requests: clients.NodeRequests}
	v.Pins = &secrets.Reader{Client: clients.Core, Requests: clients.NodeRequests}
	timing := liveness.Timing(cmp.Or(options.AgentLostAfter, liveness.DefaultDelay))
	if v.Heartbeats, err = heartbeats.New(config, options.Namespace, timing, v.NodeConfigs, v.Reports); err != nil {
		return nil, err
	}
	return v, nil
}

func newClients(config *rest.Config) (inputs.Clients, error) {
	clients := inputs.Clients{NodeRequests: semaphore.NewWeighted(maxNodeRequests)}
	own, err := tolerant.NewClientset(config)
	if err != nil {
		return clients, fmt.Errorf("making a client for releases and reports: %w", err)
	}
	clients.State = own.StateV1alpha1()
	if clients.Metadata, err = metadata.NewForConfig(config); err != nil {
		return clients, fmt.Errorf("making a client for metadata: %w", err)
	}
	coreConfig := rest.CopyConfig(config)
	coreConfig.ContentType = runtime.ContentTypeProtobuf
	if clients.Core, err = corev1client.NewForConfig(coreConfig); err != nil {
		return clients, fmt.Errorf("making a client for Nodes: %w", err)
	}
	return clients, nil
}

// Run follows kube-apiserver until ctx ends.
func (v *View) Run(ctx context.Context) {
	defer publishMetrics(v)()
	var group wait.Group
	defer group.Wait()
	group.StartWithContext(ctx, v.Inputs.Run)
	group.StartWithContext(ctx, v.NodeConfigs.Run)
	group.StartWithContext(ctx, v.Heartbeats.Run)
	group.StartWithContext(ctx, v.renderInBackground)
}

// Commit applies one batch of inputs, and tells the watchers and the subscriber.
func (v *View) Commit(batch inputs.Batch) {
	v.committing.Lock()
	defer v.committing.Unlock()
	for name, node := range batch.Nodes {
		v.builder.SetNode(name, node)
	}
	for name, release := range batch.Releases {
		v.builder.SetRelease(name, release.Release)
	}
	for node, report := range batch.Reports {
		v.builder.SetReport(node, report)
	}
	for key, pod := range batch.Pods {
		v.builder.SetPod(key, pod)
	}
	changes := v.builder.TakeChanges()
	update := watchcache.Update{
		Stream: batch.Stream, ResourceVersion: batch.ResourceVersion, Listed: batch.Listed, Removed: batch.Removed, Added: batch.Added,
		Objects: changes.Objects, Global: changes.Releases,
	}
	if changes.Releases {
		update.Unversioned = v.builder.UnversionedInputs()
		releases := maps.Clone(*v.releases.Load())
		maps.Copy(releases, batch.Releases)
		maps.DeleteFunc(releases, func(_ string, release inputs.Release) bool { return release.Stored == nil })
		v.releases.Store(&releases)
	}
	v.NodeConfigs.Commit(update)
	if changes.Nodes || changes.Releases {
		select {
		case v.unrendered <- struct{}{}:
		default:
		}
	}
	if v.subscriber != nil {
		v.subscriber(changes.Notice)
	}
}

// renderInBackground renders what no reader has asked for yet, so that the first
// read is quick and the metrics know every node's state.
func (v *View) renderInBackground(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-v.unrendered:
		}
		for _, o := range v.NodeConfigs.Objects() {
			if ctx.Err() == nil {
				o.Render(rendering.Bulk)
			}
		}
	}
}
