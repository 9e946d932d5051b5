package scene

import (
	"context"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	informers "nodeconfig.dev/nodeconfig/generated/informers/externalversions/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/test/harness"
)

// What Served returns for a component that has no config.
const (
	Unlisted = "Unlisted"
	Absent   = string(v1alpha1.ComponentAbsent)
	Blocked  = string(v1alpha1.ComponentBlocked)
)

// Get returns a node's NodeConfig.
func (s *Scene) Get(node string) *v1alpha1.NodeConfig {
	s.t.Helper()
	config, err := s.Client.NodeconfigV1alpha1().NodeConfigs().Get(s.t.Context(), node, metav1.GetOptions{})
	require.NoError(s.t, err)
	return config
}

// Component returns the scene's component in a NodeConfig, or the zero value.
func (s *Scene) Component(config *v1alpha1.NodeConfig) v1alpha1.Component {
	for _, component := range config.Spec.Components {
		if component.Name == s.Name {
			return component
		}
	}
	return v1alpha1.Component{}
}

// Served returns the component's config as compact JSON, or else its state.
func (s *Scene) Served(config *v1alpha1.NodeConfig) string {
	switch component := s.Component(config); {
	case component.Name == "":
		return Unlisted
	case component.Config != nil:
		return string(component.Config.Raw)
	default:
		return string(component.State)
	}
}

// List returns the scene's NodeConfigs at one moment, and records their slots.
func (s *Scene) List(t require.TestingT) []v1alpha1.NodeConfig {
	list, err := s.Client.NodeconfigV1alpha1().NodeConfigs().List(s.t.Context(), s.Selection())
	require.NoError(t, err)
	slots := s.slots(list.Items)
	s.PeakSlots = max(s.PeakSlots, len(slots))
	for _, node := range slots {
		if !slices.Contains(s.Order, node) {
			s.Order = append(s.Order, node)
		}
	}
	return list.Items
}

func (s *Scene) slots(configs []v1alpha1.NodeConfig) (nodes []string) {
	for i := range configs {
		if s.Component(&configs[i]).AttemptID != "" {
			nodes = append(nodes, configs[i].Name)
		}
	}
	return nodes
}

// Slots returns the nodes that a rollout waits on.
func (s *Scene) Slots() []string { return s.slots(s.List(s.t)) }

// AwaitSlots waits until exactly count nodes hold a slot that they have not answered, and returns them.
// It is for scripted agents: a real one may answer between two polls.
func (s *Scene) AwaitSlots(count int) (nodes []string) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) {
		nodes = s.slots(slices.DeleteFunc(s.List(t), func(config v1alpha1.NodeConfig) bool { return !s.due(&config) }))
		assert.Len(t, nodes, count)
	})
	return nodes
}

// Having returns the nodes that are served the value.
func (s *Scene) Having(served string) (nodes []string) {
	s.t.Helper()
	for _, config := range s.List(s.t) {
		if s.Served(&config) == served {
			nodes = append(nodes, config.Name)
		}
	}
	return nodes
}

// AssertServed asserts that the nodes are served the value now. With no nodes, it
// checks all of the scene's.
func (s *Scene) AssertServed(served string, nodes ...string) {
	s.t.Helper()
	s.checkServed(s.t, served, nodes)
}

// AwaitServed waits for what AssertServed asserts.
func (s *Scene) AwaitServed(served string, nodes ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func(t *assert.CollectT) { s.checkServed(t, served, nodes) })
}

func (s *Scene) checkServed(t require.TestingT, served string, nodes []string) {
	want, got := map[string]string{}, map[string]string{}
	for _, node := range nodes {
		want[node] = served
	}
	for _, config := range s.List(t) {
		if len(nodes) == 0 || slices.Contains(nodes, config.Name) {
			want[config.Name], got[config.Name] = served, s.Served(&config)
		}
	}
	assert.NotEmpty(t, got)
	assert.Equal(t, want, got)
}

// Recording is what a default informer has seen of a scene.
type Recording struct {
	scene *Scene

	// mu guards served, which has each node's distinct values in order.
	mu     sync.Mutex
	served map[string][]string
}

// Record starts an informer on the scene's nodes, and returns once it has synced.
func (s *Scene) Record() *Recording {
	s.t.Helper()
	r := &Recording{scene: s, served: map[string][]string{}}
	note := func(obj any) {
		config := obj.(*v1alpha1.NodeConfig)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.served[config.Name] = slices.Compact(append(r.served[config.Name], s.Served(config)))
	}
	s.Inform(informers.NewFilteredNodeConfigInformer(s.Client, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = s.Selection().LabelSelector
	}), cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, obj any) { note(obj) }})
	return r
}

// Inform runs an informer until the test ends, and returns once it has synced.
func (s *Scene) Inform(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) {
	s.t.Helper()
	registration, err := informer.AddEventHandler(handler)
	require.NoError(s.t, err)
	go informer.RunWithContext(s.t.Context())
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	defer cancel()
	require.True(s.t, cache.WaitForCacheSync(ctx.Done(), registration.HasSynced), "the informer never synced")
}

// Assert asserts that each node has been served exactly these values, in this order.
func (r *Recording) Assert(nodes []string, values ...string) {
	s := r.scene
	s.t.Helper()
	// The informer may be behind the list.
	watched := s.List(s.t)
	harness.Eventually(s.t, func(t *assert.CollectT) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, config := range watched {
			if seen := r.served[config.Name]; slices.Contains(nodes, config.Name) && assert.NotEmpty(t, seen) {
				assert.Equal(t, s.Served(&config), seen[len(seen)-1])
				assert.GreaterOrEqual(t, len(seen), len(values), "%s: %q", config.Name, seen)
			}
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	require.NotEmpty(s.t, nodes)
	for _, node := range nodes {
		assert.Equal(s.t, values, r.served[node], "what %s was served", node)
	}
}

// Of returns the values that the informer has seen on a node so far.
func (r *Recording) Of(node string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.served[node])
}
