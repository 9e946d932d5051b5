package view

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// mostNamed is how many nodes or objects a line names.
const mostNamed = 3

// World is the cluster at one moment, ready for any view. It is safe for concurrent use.
type World struct {
	state   *live.State
	session Session
	now     time.Time

	// objects are those of the snapshot.
	objects  model.Objects
	snapshot *model.Snapshot
	served   map[string]*nodeconfigv1alpha1.NodeConfig
	// hasReleases is true if the snapshot can tell what each node has been given.
	hasReleases bool

	summary     func() *model.Fleet
	maintenance func() (*model.Maintenance, error)
}

// NewWorld returns the World of a state.
func NewWorld(state *live.State, session Session, now time.Time) *World {
	w := &World{state: state, session: session, now: now, objects: state.Objects, served: map[string]*nodeconfigv1alpha1.NodeConfig{}}
	for i := range state.Served {
		w.served[state.Served[i].Name] = &state.Served[i]
	}
	var standIns []corev1.Node
	if !w.hasAll(live.Nodes) {
		standIns = standInsFor(state)
		w.objects.Nodes = slices.Concat(state.Nodes, standIns)
	}
	// A release names nodes by their UID, and needs all of its revisions.
	w.hasReleases = w.hasAll(live.Releases, live.Revisions) && len(standIns) == 0
	if !w.hasReleases {
		w.objects.Releases = nil
	}
	w.snapshot = model.NewSnapshot(w.objects)
	w.summary = sync.OnceValue(func() *model.Fleet { return model.Summarize(w.snapshot, state.Served) })
	w.maintenance = sync.OnceValues(func() (*model.Maintenance, error) {
		var ledger *statev1alpha1.PermitLedger
		if len(state.Ledgers) > 0 {
			ledger = &state.Ledgers[0]
		}
		return model.DescribeMaintenance(w.snapshot, state.Policies, ledger, now)
	})
	return w
}

// standInsFor returns a Node for each NodeConfig whose own Node cannot be read. It has no UID.
func standInsFor(state *live.State) (nodes []corev1.Node) {
	known := sets.New[string]()
	for i := range state.Nodes {
		known.Insert(state.Nodes[i].Name)
	}
	for i := range state.Served {
		if object := &state.Served[i]; !known.Has(object.Name) {
			nodes = append(nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}})
		}
	}
	return nodes
}

func (w *World) access(resource live.Resource) live.Access { return w.state.Status[resource].Access }

func (w *World) hasAll(resources ...live.Resource) bool {
	return !slices.ContainsFunc(resources, func(resource live.Resource) bool { return w.access(resource) != live.All })
}

// release returns the component's stored release, or nil.
func (w *World) release(component string) *statev1alpha1.ComponentRelease {
	return find(w.state.Releases, component)
}

// find returns the object with the name, or nil.
func find[T any, P interface {
	*T
	metav1.Object
}](objects []T, name string) P {
	for i := range objects {
		if object := P(&objects[i]); object.GetName() == name {
			return object
		}
	}
	return nil
}
