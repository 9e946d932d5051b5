package rendering

import (
	"maps"
	"reflect"
	"slices"
	"weak"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// uidSpace keeps the UIDs of NodeConfigs apart from all others. It must never change.
var uidSpace = uuid.MustParse("6f0c1f0e-52d7-4b0b-9a3e-7c1d5e8a2b64")

// Builder keeps the latest inputs, and makes a new Object whenever one of a
// node's inputs changes. It never renders, and is not safe for concurrent use.
type Builder struct {
	cache         *render.Cache
	podNamespaces []string

	objects   map[string]*Object
	releases  map[string]*rollout.Release
	renderers map[string]*renderer
	reports   map[types.UID]*statev1alpha1.NodeReport
	nodeNames map[types.UID]string
	pods      podIndex

	changes Changes
}

// Changes are the effects of some inputs.
type Changes struct {
	// Releases is true if a release changed. That concerns every node, even those not in Objects.
	Releases bool
	Notice
}

// Notice tells the reconciler what has changed.
type Notice struct {
	// Objects has the nodes that the inputs concern, with nil for those that do not
	// exist. An Object may be the same as before.
	Objects map[string]*Object
	// Nodes is true if a node changed, which concerns every component.
	Nodes bool
	// Components are those whose release or reports changed.
	Components  []string
	SkippedPods bool
}

// NewBuilder returns a Builder without nodes. Expressions see the Pods of podNamespaces.
func NewBuilder(cache *render.Cache, podNamespaces []string) *Builder {
	registerMetrics()
	return &Builder{
		cache: cache, podNamespaces: podNamespaces, pods: newPodIndex(),
		objects: map[string]*Object{}, releases: map[string]*rollout.Release{}, renderers: map[string]*renderer{},
		reports: map[types.UID]*statev1alpha1.NodeReport{}, nodeNames: map[types.UID]string{},
		changes: Changes{Notice: Notice{Objects: map[string]*Object{}}},
	}
}

// TakeChanges returns the effects of the inputs since the last call.
func (b *Builder) TakeChanges() Changes {
	changes := b.changes
	b.changes = Changes{Notice: Notice{Objects: map[string]*Object{}}}
	return changes
}

// UnversionedInputs names the inputs that no resourceVersion of kube-apiserver
// covers: the namespaces of Pods, and the revisions that are missing.
func (b *Builder) UnversionedInputs() []string {
	names := slices.Clone(b.podNamespaces)
	for _, component := range slices.Sorted(maps.Keys(b.releases)) {
		names = append(names, b.releases[component].Missing()...)
	}
	return names
}

func (b *Builder) put(name string, o *Object) {
	b.changes.Objects[name] = o
	if o == nil {
		delete(b.objects, name)
	} else {
		b.objects[name] = o
	}
}

// touch records that an input of the node changed, although its Object did not.
// A replica that saw the inputs in another order may have seen a change.
func (b *Builder) touch(name string) { b.changes.Objects[name] = b.objects[name] }

// SetNode takes nil for a deletion.
func (b *Builder) SetNode(name string, node *corev1.Node) {
	old := b.objects[name]
	if old != nil && (node == nil || node.UID != old.NodeUID) {
		delete(b.nodeNames, old.NodeUID)
		old = nil
	}
	if node == nil {
		b.changes.Nodes = true
		b.put(name, nil)
		return
	}
	next := &Object{Inputs: Inputs{
		Node: rollout.NodeFrom(node), NodeUID: node.UID, UID: types.UID(uuid.NewSHA1(uidSpace, []byte(node.UID)).String()),
		Created: node.CreationTimestamp, BootID: node.Status.NodeInfo.BootID, Marks: maintenance.MarksOf(node),
	}}
	next.setReport(b.reports[node.UID])
	next.Node.Facts.Pods, next.Node.Facts.PodsEnabled = b.pods.on(name), len(b.podNamespaces) > 0
	b.nodeNames[node.UID] = name

	switch {
	case old == nil || !reflect.DeepEqual(old.Node.Facts, next.Node.Facts):
		b.assignAll(next, old)
	case old.Node.Uninitialized != next.Node.Uninitialized:
		next.Node.Facts = old.Node.Facts
		b.assignAll(next, old)
	case old.Node.Ready != next.Node.Ready || old.BootID != next.BootID || old.Marks != next.Marks || !slices.Equal(old.Node.TaintKeys, next.Node.TaintKeys):
		next.Node.Facts, next.components = old.Node.Facts, old.components
	default:
		return // a kubelet's routine update
	}
	b.changes.Nodes = true
	b.put(name, next)
}

// SetReport takes nil for a deletion.
func (b *Builder) SetReport(node types.UID, report *statev1alpha1.NodeReport) {
	latest := report
	if report == nil {
		latest = b.reports[node]
		delete(b.reports, node)
	} else {
		b.reports[node] = report
	}
	name, ok := b.nodeNames[node]
	if !ok {
		// Its Node may be on its way, and may have come first on another replica.
		b.touch(latest.Spec.NodeName)
		return
	}
	old := b.objects[name]
	next := &Object{Inputs: old.Inputs, components: old.components}
	next.setReport(report)
	for _, entry := range slices.Concat(old.Node.Reports, next.Node.Reports) {
		if !equality.Semantic.DeepEqual(old.Node.Report(entry.Name), next.Node.Report(entry.Name)) {
			b.changes.Components = append(b.changes.Components, entry.Name)
		}
	}
	b.put(name, next)
}

// SetRelease takes nil if the component has no release state.
func (b *Builder) SetRelease(name string, release *rollout.Release) {
	old := b.releases[name]
	if release == nil {
		delete(b.releases, name)
		delete(b.renderers, name)
	} else {
		b.releases[name] = release
		if b.renderers[name] == nil {
			b.renderers[name] = &renderer{cache: b.cache, shared: map[sourcesKey]weak.Pointer[lazyResult]{}}
		}
		maps.DeleteFunc(b.renderers[name].shared, func(_ sourcesKey, lazy weak.Pointer[lazyResult]) bool { return lazy.Value() == nil })
	}
	b.changes.Releases, b.changes.Components = true, append(b.changes.Components, name)
	for nodeName, o := range b.objects {
		if release != nil && release.AssignsSame(old, &o.Node) {
			continue
		}
		i, had := o.findComponent(name)
		before, after := o.components[:i], o.components[i:]
		if had {
			after = after[1:]
		}
		next := &Object{Inputs: o.Inputs, components: slices.Concat(before, b.assign(name, &o.Node, o), after)}
		if !slices.Equal(next.components, o.components) {
			b.put(nodeName, next)
		}
	}
}

// assignAll sets every component of next. old, which may be nil, is its predecessor.
func (b *Builder) assignAll(next, old *Object) {
	for _, name := range slices.Sorted(maps.Keys(b.releases)) {
		next.components = append(next.components, b.assign(name, &next.Node, old)...)
	}
	if old != nil && slices.Equal(next.components, old.components) {
		next.components = old.components
	}
}

// assign returns the component as the node has been given it, or nothing if it is not listed.
func (b *Builder) assign(name string, node *rollout.Node, old *Object) []component {
	release := b.releases[name]
	if release == nil {
		return nil
	}
	assigned := release.Assign(node)
	var permit *nodeconfigv1alpha1.Permit
	if served := release.ServedPermit(node.ID); served.ID != "" {
		permit = &served
	}
	var previous *lazyResult
	if old != nil {
		if i, found := old.findComponent(name); found {
			previous = old.components[i].lazy
			// Components are compared by pointer.
			if kept := old.components[i].permit; kept != nil && permit != nil && *kept == *permit {
				permit = kept
			}
		}
	}
	switch {
	case assigned.Listed:
		return []component{{name, assigned.AttemptID, b.renderers[name].prepare(assigned.Sources, node.Facts, previous), permit, assigned.NeedsSlot}}
	case permit != nil:
		return []component{{name: name, lazy: notReleased, permit: permit}}
	}
	return nil
}

// notReleased is the content of a component that is listed only for its permit.
var notReleased = func() *lazyResult {
	lazy := &lazyResult{}
	lazy.result.Store(&render.Result{
		State: nodeconfigv1alpha1.ComponentBlocked, Reason: nodeconfigv1alpha1.BlockedNotReleased,
		Message: "no config is released to the node, but its agent has yet to report on a permit",
	})
	return lazy
}()
