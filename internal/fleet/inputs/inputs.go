package inputs

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	statev1alpha1client "nodeconfig.dev/nodeconfig/generated/clientset/versioned/typed/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// A replica checks every probeInterval that it is up to date with kube-apiserver.
// It is unready once that has failed for unreachableAfter.
const (
	probeInterval    = 2 * time.Second
	unreachableAfter = 10 * time.Second
)

// The streams, in the order in which resourceVersions list them. One for each
// namespace of Pods follows.
const (
	nodeStream = iota
	releaseStream
	reportStream
	firstPodStream
)

// StreamCount returns how many streams there are with Pods from these namespaces.
func StreamCount(podNamespaces []string) int { return firstPodStream + len(podNamespaces) }

// Sink takes the changes. Each stream calls it from its own goroutine.
type Sink interface {
	// Commit returns once readers can see the batch.
	Commit(Batch)
}

// Batch is one event or one list of one stream.
type Batch struct {
	Stream int
	// ResourceVersion is that of the event or the list. It is 0 when only the
	// revisions of a release have changed, which does not move the stream.
	ResourceVersion uint64
	// Listed is true for a list. Events before it may have been missed.
	Listed bool
	// Removed and Added are the resourceVersions of the objects that left and entered the stream.
	Removed, Added []uint64

	// One of these has the changed objects, with the zero value for a deletion.
	Nodes    map[string]*corev1.Node
	Releases map[string]Release
	Reports  map[types.UID]*statev1alpha1.NodeReport
	Pods     map[types.NamespacedName]*corev1.Pod
}

// Release is a component's release state, with the object that holds it.
type Release struct {
	// Release is nil if there is no such object, or if Err is set.
	*rollout.Release
	Stored *statev1alpha1.ComponentRelease
	// Err says why Stored cannot be used: it cannot be decoded, or its format is too new.
	Err error
}

// Clients are what Inputs talks to kube-apiserver with.
type Clients struct {
	Core corev1client.CoreV1Interface
	// State must come from package tolerant.
	State    statev1alpha1client.StateV1alpha1Interface
	Metadata metadata.Interface
	// NodeRequests bounds the concurrent requests that are about a single node.
	NodeRequests *semaphore.Weighted
}

// Inputs is the set of streams of one replica.
type Inputs struct {
	clients   Clients
	streams   []*stream
	releases  *releaseResolver
	lastProbe atomic.Pointer[time.Time]
}

// New returns Inputs that feed the sink once Run is called. Every replica must
// list the same namespaces in the same order.
func New(clients Clients, podNamespaces []string, sink Sink) *Inputs {
	in := &Inputs{clients: clients, releases: newReleaseResolver(clients.State.ConfigRevisions())}
	add := func(client cache.Getter, resource schema.GroupVersionResource, namespace string, k kind) {
		s := newStream(len(in.streams), resource.Resource, k, sink)
		s.source = cache.NewListWatchFromClient(client, resource.Resource, namespace, fields.Everything())
		s.metadata = clients.Metadata.Resource(resource).Namespace(namespace)
		in.streams = append(in.streams, s)
	}
	core, state := corev1.SchemeGroupVersion, statev1alpha1.SchemeGroupVersion
	add(clients.Core.RESTClient(), core.WithResource("nodes"), "", nodeKind{})
	add(clients.State.RESTClient(), state.WithResource("componentreleases"), "", in.releases)
	add(clients.State.RESTClient(), state.WithResource("nodereports"), "", reportKind{})
	for _, namespace := range podNamespaces {
		add(clients.Core.RESTClient(), core.WithResource("pods"), namespace, podKind{namespace})
	}
	return in
}

// Run follows kube-apiserver until ctx ends.
func (in *Inputs) Run(ctx context.Context) {
	var group wait.Group
	defer group.Wait()
	for _, s := range in.streams {
		group.StartWithContext(ctx, s.run)
	}
	group.StartWithContext(ctx, in.followRevisions)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := in.streams[releaseStream].catchUp().wait(ctx); err == nil {
			in.lastProbe.Store(new(time.Now()))
		}
	}, probeInterval)
}

// Synced returns an error until every stream has been listed once.
func (in *Inputs) Synced() error {
	for _, s := range in.streams {
		if !s.synced.Load() {
			return fmt.Errorf("%s have not been listed yet", s.resource)
		}
	}
	return nil
}

// Reachable returns an error while the replica cannot show that it is up to date.
func (in *Inputs) Reachable() error {
	last := in.lastProbe.Load()
	if last == nil {
		return errors.New("kube-apiserver has not answered yet")
	}
	if age := time.Since(*last); age > unreachableAfter {
		return fmt.Errorf("last up to date with kube-apiserver %s ago", age.Round(time.Second))
	}
	return nil
}
