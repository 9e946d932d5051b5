package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned/fake"
	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/fleet/rendering"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

var (
	configResource   = configv1alpha1.SchemeGroupVersion.WithResource("clusterconfigs")
	revisionResource = statev1alpha1.SchemeGroupVersion.WithResource("configrevisions")
	releaseResource  = statev1alpha1.SchemeGroupVersion.WithResource("componentreleases")
)

// rig runs a controller on a fake clientset and virtual time, with one node
// that has no agent. It is for writes that fail, and for the order of writes.
// What the API does with them is tested on a real control plane.
type rig struct {
	t       *testing.T
	client  *fake.Clientset
	secrets fakeSecrets
	tracker *versioningTracker
	events  *record.FakeRecorder
	cache   *render.Cache
	// stop ends the term that withRig started.
	stop func()

	mu sync.Mutex
	// failures has the error for a write, by its description.
	failures map[string]error
	writes   []string
}

// versioningTracker gives each write a new resourceVersion.
type versioningTracker struct {
	clienttesting.ObjectTracker
	mu      sync.Mutex
	version int
}

func (v *versioningTracker) stamp(obj runtime.Object) runtime.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.version++
	obj.(metav1.Object).SetResourceVersion(strconv.Itoa(v.version))
	return obj
}

func (v *versioningTracker) Create(resource schema.GroupVersionResource, obj runtime.Object, _ string, _ ...metav1.CreateOptions) error {
	return v.ObjectTracker.Create(resource, v.stamp(obj), "")
}

func (v *versioningTracker) Update(resource schema.GroupVersionResource, obj runtime.Object, _ string, _ ...metav1.UpdateOptions) error {
	return v.ObjectTracker.Update(resource, v.stamp(obj), "")
}

func (v *versioningTracker) Patch(resource schema.GroupVersionResource, obj runtime.Object, _ string, _ ...metav1.PatchOptions) error {
	return v.ObjectTracker.Patch(resource, v.stamp(obj), "")
}

// withRig runs the test with a controller that has started.
func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, client: fake.NewSimpleClientset(), events: record.NewFakeRecorder(1000), cache: render.NewCache(), failures: map[string]error{}}
		r.tracker = &versioningTracker{ObjectTracker: r.client.Tracker()}
		r.client.PrependReactor("*", "*", r.react)
		r.secrets = newFakeSecrets(r)
		r.stop = r.lead()
		defer func() { r.stop() }()
		test(r)
	})
}

// emptyClient is the client of a kind that has no objects.
type emptyClient[Object, List runtime.Object] struct {
	objectClient[Object, List]
	list List
}

func (c emptyClient[_, List]) List(context.Context, metav1.ListOptions) (List, error) {
	return c.list, nil
}

func (emptyClient[_, _]) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewFake(), nil
}

// lead starts a term, and returns the function that ends it.
func (r *rig) lead() (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	c := newController(clients{
		own:          r.client,
		secretClient: r.secrets,
		policies:     emptyClient[*configv1alpha1.ComponentPolicy, *configv1alpha1.ComponentPolicyList]{list: &configv1alpha1.ComponentPolicyList{}},
		approvals:    emptyClient[*configv1alpha1.RolloutApproval, *configv1alpha1.RolloutApprovalList]{list: &configv1alpha1.RolloutApprovalList{}},
	}, r, Options{Settle: time.Second, Heartbeats: noneOverdue{}}, r.events)
	var group wait.Group
	group.Start(func() { assert.NoError(r.t, c.run(ctx, func(context.Context) {})) })
	r.pass(time.Second)
	return func() {
		cancel()
		group.Wait()
	}
}

func (r *rig) react(action clienttesting.Action) (bool, runtime.Object, error) {
	if err := r.record(action); err != nil {
		return true, nil, err
	}
	return clienttesting.ObjectReaction(r.tracker)(action)
}

// record notes a write, and returns the error with which it should fail.
func (r *rig) record(action clienttesting.Action) error {
	var object string
	switch action := action.(type) {
	case clienttesting.PatchAction:
		object = action.GetName()
	case clienttesting.DeleteActionImpl:
		object = action.GetName()
	case clienttesting.CreateAction: // an update has the same methods
		object = action.GetObject().(metav1.Object).GetName()
	default:
		return nil
	}
	object, _, _ = strings.Cut(object, "-") // a revision goes by the name of its config
	write := strings.TrimSpace(fmt.Sprintln(action.GetVerb(), action.GetResource().Resource, object, action.GetSubresource()))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes = append(r.writes, write)
	return r.failures[write]
}

// fail takes nil to let the write succeed again.
func (r *rig) fail(write string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[write] = err
}

func (r *rig) takeWrites() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	writes := r.writes
	r.writes = nil
	return writes
}

func (r *rig) takeEvents() string {
	var events []string
	for len(r.events.Events) > 0 {
		events = append(events, <-r.events.Events)
	}
	return strings.Join(events, "\n")
}

// pass lets virtual time go by.
func (*rig) pass(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

// set creates or edits a config of the component net. fields are further members of its spec.
func (r *rig) set(name, fields string) {
	config := &configv1alpha1.ClusterConfig{}
	require.NoError(r.t, tolerant.Unmarshal(fmt.Appendf(nil, `{"metadata":{"name":%q,"uid":%[1]q,"generation":1},"spec":{"component":"net",%s}}`, name, fields), config))
	if old := r.config(name); old != nil {
		config.Generation, config.Finalizers, config.Status = old.Generation+1, old.Finalizers, old.Status
		require.NoError(r.t, r.tracker.Update(configResource, config, ""))
	} else {
		require.NoError(r.t, r.tracker.Create(configResource, config, ""))
	}
}

func (r *rig) config(name string) *configv1alpha1.ClusterConfig {
	obj, _ := r.tracker.Get(configResource, "", name)
	config, _ := obj.(*configv1alpha1.ClusterConfig)
	return config
}

// ready returns the reason and the message of a config's Ready condition.
func (r *rig) ready(name string) string {
	if condition := meta.FindStatusCondition(r.config(name).Status.Conditions, configv1alpha1.ConditionReady); condition != nil {
		return condition.Reason + ": " + condition.Message
	}
	return ""
}

func (r *rig) stable() []string {
	return slices.Sorted(maps.Keys(r.Release("net").Stored.Spec.Stable))
}

// The rig is also the View, which reads straight from the fake.

func (*rig) Synced() error                              { return nil }
func (*rig) CatchUp(context.Context) error              { return nil }
func (*rig) AwaitRelease(context.Context, string) error { return nil }
func (*rig) Subscribe(func(rendering.Notice))           {}
func (*rig) Components() []string                       { return nil }
func (*rig) PodNamespaces() []string                    { return nil }
func (*rig) SkippedPods() []rendering.SkippedPod        { return nil }
func (r *rig) RenderCache() *render.Cache               { return r.cache }

var onlyNode = &rendering.Object{Inputs: rendering.Inputs{Node: rollout.NodeFrom(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: types.UID("n")}})}}

func (*rig) Objects() []*rendering.Object { return []*rendering.Object{onlyNode} }

func (r *rig) Release(component string) inputs.Release {
	obj, _ := r.tracker.Get(releaseResource, "", component)
	stored, _ := obj.(*statev1alpha1.ComponentRelease)
	if stored == nil {
		return inputs.Release{}
	}
	if tolerant.DecodeError(stored) != nil {
		return inputs.Release{Stored: stored, Err: tolerant.DecodeError(stored)}
	}
	return inputs.Release{Stored: stored, Release: rollout.NewRelease(&stored.Spec, func(name string) *render.Source {
		if revision, err := r.tracker.Get(revisionResource, "", name); err == nil {
			return rollout.CompileRevision(revision.(*statev1alpha1.ConfigRevision))
		}
		return nil
	})}
}

type noneOverdue struct{ Heartbeats }

func (noneOverdue) Overdue(string) sets.Set[string] { return nil }
