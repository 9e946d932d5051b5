package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/cluster"
)

// Cluster is the copy of one cluster. It is safe for concurrent use.
type Cluster struct {
	client  *cluster.Client
	core    rest.Interface
	reviews authorizationclient.SelfSubjectRulesReviewInterface
	feeds   map[Resource]*feed

	details   memo[Details]
	histories memo[History]

	// mu guards the fields below, and the objects and status of each feed.
	mu sync.Mutex
	// unreachable is about kube-apiserver, and serverDown about nodeconfig-apiserver.
	unreachable, serverDown *Outage
	// changed is closed at the next change. It is nil if nobody waits for one.
	changed chan struct{}
}

// New returns an empty copy. It sends no request.
func New(config *rest.Config) (*Cluster, error) {
	client, err := cluster.NewClient(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{client: client, core: core.RESTClient(), reviews: authorization.SelfSubjectRulesReviews(), feeds: map[Resource]*feed{}}
	configs, state := client.ConfigV1alpha1().RESTClient(), client.StateV1alpha1().RESTClient()
	for resource, client := range map[Resource]rest.Interface{
		NodeConfigs: client.NodeconfigV1alpha1().RESTClient(), Nodes: c.core, Configs: configs, Policies: configs,
		Releases: state, Revisions: state, Reports: state, Ledgers: state,
	} {
		c.feeds[resource] = &feed{cluster: c, resource: resource, client: client}
	}
	return c, nil
}

// Run keeps the copy current until ctx ends.
func (c *Cluster) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, f := range c.feeds {
		running.Go(func() { f.run(ctx) })
	}
	running.Go(func() { c.probe(ctx, "/version", &c.unreachable) })
	running.Go(func() { c.probe(ctx, "/apis/"+nodeconfigv1alpha1.SchemeGroupVersion.String(), &c.serverDown) })
	running.Wait()
}

// update makes a change under the lock.
func (c *Cluster) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	c.notify()
}

func (c *Cluster) notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// State returns the copy, and a channel that is closed once it has changed.
func (c *Cluster) State() (*State, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &State{Status: map[Resource]Status{}, Unreachable: c.unreachable}
	for resource, f := range c.feeds {
		s.Status[resource] = f.status
	}
	s.Status[NodeConfigs] = Status{s.Status[NodeConfigs].Access, cmp.Or(c.serverDown, s.Status[NodeConfigs].Outage)}
	s.Served = items[nodeconfigv1alpha1.NodeConfig](c.feeds[NodeConfigs])
	s.Nodes = items[corev1.Node](c.feeds[Nodes])
	s.Configs = items[configv1alpha1.ClusterConfig](c.feeds[Configs])
	s.Releases = items[statev1alpha1.ComponentRelease](c.feeds[Releases])
	s.Revisions = items[statev1alpha1.ConfigRevision](c.feeds[Revisions])
	s.Reports = items[statev1alpha1.NodeReport](c.feeds[Reports])
	s.Policies = items[configv1alpha1.MaintenancePolicy](c.feeds[Policies])
	s.Ledgers = items[statev1alpha1.PermitLedger](c.feeds[Ledgers])
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return s, c.changed
}

func items[T any](f *feed) []T {
	sorted := make([]T, 0, len(f.objects))
	for _, name := range slices.Sorted(maps.Keys(f.objects)) {
		if item, ok := any(f.objects[name]).(*T); ok {
			sorted = append(sorted, *item)
		}
	}
	return sorted
}
