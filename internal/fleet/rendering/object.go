package rendering

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

// Object is one node at one moment. Its content never changes, so readers and
// the history share it without locks.
//
// The methods that need a config's content say so. They render it if nobody has,
// which can take long, so they must not be called under a shared lock.
type Object struct {
	Inputs
	components []component // sorted by name
	// digest is 0 until it has been computed.
	digest atomic.Uint64
}

// Inputs is what an Object takes from its Node, its Pods and its report.
type Inputs struct {
	Node rollout.Node
	// NodeUID is the UID of the Node, and UID is that of the NodeConfig.
	NodeUID, UID types.UID
	Created      metav1.Time
	BootID       string
	Marks        maintenance.Marks
	// Report is nil before the first report.
	Report *statev1alpha1.NodeReport
}

func (in *Inputs) setReport(report *statev1alpha1.NodeReport) {
	in.Report, in.Node.Reports, in.Node.AppliedConfigs = report, nil, nil
	if report != nil {
		in.Node.Reports, in.Node.AppliedConfigs = report.Spec.Components, report.Spec.Applied
	}
}

type component struct {
	name, attemptID string
	lazy            *lazyResult
	// permit is nil unless the release serves one.
	permit *nodeconfigv1alpha1.Permit
	// needsSlot is true if the node may only be shown the config that it runs.
	needsSlot bool
}

func (o *Object) findComponent(name string) (index int, found bool) {
	return slices.BinarySearchFunc(o.components, name, func(c component, name string) int { return strings.Compare(c.name, name) })
}

// Name returns the name of the Node.
func (o *Object) Name() string { return o.Node.Facts.Name }

// Rendered reports whether every method returns without rendering.
func (o *Object) Rendered() bool {
	return !slices.ContainsFunc(o.components, func(c component) bool { return c.lazy.result.Load() == nil })
}

// RenderedPart returns the object without the components that have not been rendered
// yet, and their names.
func (o *Object) RenderedPart() (part *Object, unrendered []string) {
	if o.Rendered() {
		return o, nil
	}
	part = &Object{Inputs: o.Inputs}
	for _, c := range o.components {
		if c.lazy.result.Load() == nil {
			unrendered = append(unrendered, c.name)
		} else {
			part.components = append(part.components, c)
		}
	}
	return part, unrendered
}

// Render renders the components that have not been rendered yet.
func (o *Object) Render(priority Priority) {
	for _, c := range o.components {
		c.lazy.get(priority)
	}
}

// RenderUntil is like Render with the priority Urgent, but gives up waiting at the deadline.
// It then returns a stand-in, in which the unfinished components are Blocked.
func (o *Object) RenderUntil(deadline <-chan time.Time) *Object {
	var rendering sync.WaitGroup
	for _, c := range o.components {
		if c.lazy.result.Load() == nil {
			rendering.Go(func() { c.lazy.get(Urgent) })
		}
	}
	done := make(chan struct{})
	go func() {
		rendering.Wait()
		close(done)
	}()
	select {
	case <-done:
		return o
	case <-deadline:
	}
	standIn := &Object{Inputs: o.Inputs, components: slices.Clone(o.components)}
	for i, c := range standIn.components {
		if c.lazy.result.Load() == nil {
			standIn.components[i] = component{name: c.name, lazy: &lazyResult{}, permit: c.permit}
			standIn.components[i].lazy.result.Store(unfinished)
		}
	}
	return standIn
}

var unfinished = &render.Result{
	State: nodeconfigv1alpha1.ComponentBlocked, Reason: nodeconfigv1alpha1.BlockedRendering,
	Message: "the config is still being rendered; get or watch the NodeConfig to see it",
}

// State returns what the node's state is decided from. It renders.
func (o *Object) State() nodestate.Node {
	node := nodestate.Node{Reports: o.Node.Reports, BootID: o.BootID, Served: slices.Grow([]nodeconfigv1alpha1.Component(nil), len(o.components))}
	for _, c := range o.components {
		result := c.lazy.get(Bulk)
		entry := nodeconfigv1alpha1.Component{
			Name: c.name, State: result.State, Hash: result.Hash, Secrets: result.SecretIDs, Sources: result.Sources,
			AttemptID: c.attemptID, Reason: result.Reason, Message: result.Message,
		}
		if c.needsSlot {
			entry = nodestate.WithoutSlot(entry, o.Node.Report(c.name))
		}
		entry.Permit = c.permit
		node.Served = append(node.Served, entry)
	}
	return node
}

// Digest identifies the content of the NodeConfig. Preconditions compare it, so
// replicas of different versions must compute the same one. It renders.
func (o *Object) Digest() uint64 {
	if digest := o.digest.Load(); digest != 0 {
		return digest
	}
	data := make([]byte, 0, 1024)
	add := func(parts ...string) {
		for _, part := range parts {
			data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
		}
	}
	state, labels := o.State(), o.Node.Facts.Labels
	ready := state.Ready(o.Created)
	add(string(o.UID), ready.Reason, ready.Message, strconv.Itoa(len(labels)))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		add(key, labels[key])
	}
	for _, c := range state.Served {
		add(c.Name, c.AttemptID, c.Hash+c.PendingHash, c.Message, strconv.Itoa(len(c.Sources)))
		for _, source := range c.Sources {
			add(source.Revision)
		}
		if c.Permit != nil { // without one, the digest is that of a server that knows no permits
			add(c.Permit.ID)
		}
	}
	// This covers the Drifted condition too, which depends only on the report.
	if o.Report != nil {
		add(o.Report.ResourceVersion)
	}
	sum := sha256.Sum256(data)
	o.digest.Store(binary.BigEndian.Uint64(sum[:]))
	return o.digest.Load()
}

// NodeConfig returns the object as the API serves it. Its maps, configs and
// reports are shared, so a caller that changes them must copy it first. It renders.
func (o *Object) NodeConfig(resourceVersion string) *nodeconfigv1alpha1.NodeConfig {
	return o.nodeConfig(resourceVersion, func(config render.Document) *runtime.RawExtension {
		return &runtime.RawExtension{Raw: config.Bytes()}
	})
}

// ListItem is like NodeConfig, but a config that would need a copy for this node
// is only assembled while it is encoded. A list so holds one such copy at a time.
func (o *Object) ListItem(resourceVersion string) *nodeconfigv1alpha1.NodeConfig {
	return o.nodeConfig(resourceVersion, func(config render.Document) *runtime.RawExtension {
		if config.Shared() {
			return &runtime.RawExtension{Raw: config.Bytes()}
		}
		return &runtime.RawExtension{Object: unassembled{config}}
	})
}

// unassembled is a config in the form that a RawExtension encodes on demand.
type unassembled struct{ config render.Document }

func (u unassembled) MarshalJSON() ([]byte, error)   { return u.config.Bytes(), nil }
func (u unassembled) DeepCopyObject() runtime.Object { return u }
func (unassembled) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (o *Object) nodeConfig(resourceVersion string, encode func(render.Document) *runtime.RawExtension) *nodeconfigv1alpha1.NodeConfig {
	state := o.State()
	result := &nodeconfigv1alpha1.NodeConfig{
		ObjectMeta: metav1.ObjectMeta{
			Name: o.Name(), UID: o.UID, ResourceVersion: resourceVersion, CreationTimestamp: o.Created, Labels: o.Node.Facts.Labels,
		},
		Spec:   nodeconfigv1alpha1.NodeConfigSpec{Components: state.Served},
		Status: nodeconfigv1alpha1.NodeConfigStatus{Components: o.Node.Reports, Conditions: state.Conditions(o.Created)},
	}
	for i, c := range o.components {
		if served := &result.Spec.Components[i]; served.State == nodeconfigv1alpha1.ComponentPresent {
			served.Config = encode(c.lazy.get(Bulk).Config)
		}
	}
	if o.Report != nil {
		result.ManagedFields = ManagedFields(o.Report.Spec.Managers)
	}
	return result
}

// ManagedFields returns the managed fields that a stored report stands for.
func ManagedFields(managers []statev1alpha1.FieldManager) []metav1.ManagedFieldsEntry {
	var entries []metav1.ManagedFieldsEntry
	for _, manager := range managers {
		fields := &metav1.FieldsV1{}
		fields.SetRawBytes(manager.Fields.Raw)
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manager.Name, Operation: manager.Operation, Time: manager.Time,
			APIVersion: nodeconfigv1alpha1.SchemeGroupVersion.String(), Subresource: "status",
			FieldsType: "FieldsV1", FieldsV1: fields,
		})
	}
	return entries
}
