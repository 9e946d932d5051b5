package view

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Node is the view of one node.
type Node struct {
	Name  string `json:"name"`
	State Look   `json:"state"`
	// Labels are each KEY=VALUE.
	Labels    []string   `json:"labels,omitempty"`
	Incidents []Incident `json:"incidents,omitempty"`
	// Components has the worst first.
	Components []Component `json:"components,omitempty"`
	// Maintenance is nil if the Node cannot be read.
	Maintenance *Maintenance `json:"maintenance,omitempty"`
	History     Timeline     `json:"history"`
}

// Maintenance is what decides whether the node is drained.
type Maintenance struct {
	Ready    bool `json:"ready"`
	Cordoned bool `json:"cordoned"`
	// Foreign is the mark of another tool that works on the node.
	Foreign string `json:"foreign,omitempty"`
	// PermitsKnown is true if all that permits depend on could be read.
	PermitsKnown bool `json:"permitsKnown"`
	// Permit is set if the node holds one or waits for one.
	Permit *model.MaintenanceNode `json:"permit,omitempty"`
	// Off says why the node cannot get the permit.
	Off string `json:"off,omitempty"`
}

// Reader reads what is kept only for the nodes that are being looked at. Its methods
// return nil until they have an answer, and read again when the version changes.
type Reader interface {
	Details(node, version string, podNamespaces []string) *live.Details
	History(node, version string) *live.History
}

// Node returns the view of a node.
func (w *World) Node(name string, reader Reader) *Page {
	page, more := w.page()
	if !more {
		return page
	}
	stored := find(w.objects.Nodes, name)
	if stored == nil {
		return w.missingNode(page, name, reader)
	}
	var version string
	if served := w.served[name]; served != nil {
		version = served.ResourceVersion
	}
	var podNamespaces []string
	if slices.ContainsFunc(w.snapshot.Components(), w.snapshot.UsesPods) {
		podNamespaces = w.snapshot.PodNamespaces
	}
	details := &live.Details{}
	if !w.hasReleases || len(podNamespaces) > 0 {
		if details = reader.Details(name, version, podNamespaces); details == nil {
			page.Loading = true
			return page
		}
	}

	// As in explain, the snapshot has only this node, and its Pods.
	objects := w.objects
	objects.Nodes, objects.Reports = []corev1.Node{*stored}, nil
	report := find(w.objects.Reports, string(stored.UID))
	if report != nil {
		objects.Reports = []statev1alpha1.NodeReport{*report}
	}
	snapshot := model.NewSnapshot(objects)
	if details.PodsErr != nil {
		page.Notes = append(page.Notes, "Some values are shown without their origins: "+details.PodsErr.Error())
	} else if len(podNamespaces) > 0 {
		for _, err := range snapshot.SetPods(details.Pods) {
			page.Notes = append(page.Notes, err.Error())
		}
	}

	n := &Node{Name: name, State: Unknown}
	page.Node = n
	for _, key := range slices.Sorted(maps.Keys(stored.Labels)) {
		n.Labels = append(n.Labels, key+"="+stored.Labels[key])
	}
	if explained, known := w.explain(snapshot, details, report != nil); known {
		n.addComponents(explained)
		n.Incidents = w.incidents(snapshot, explained)
	}
	if stored.UID != "" {
		var err error
		if n.Maintenance, err = w.maintenanceOf(snapshot.Nodes[0]); err != nil {
			page.Notes = append(page.Notes, err.Error())
		}
	}
	n.History = w.timeline(reader.History(name, version))
	return page
}

// missingNode shows the history of a Node that has been deleted, if there is any.
func (w *World) missingNode(page *Page, name string, reader Reader) *Page {
	page.Advice = w.absent("node", name, live.Nodes)
	if history := reader.History(name, ""); history != nil && history.Err == nil && !history.Exists && len(history.Entries) > 0 {
		page.Advice, page.Node = nil, &Node{Name: name, State: Unknown, History: w.timeline(history)}
		page.Notes = append(page.Notes, "This Node has been deleted. Only its history remains.")
	}
	return page
}

// explain explains each component on the snapshot's node. If the user may not read all
// that this takes, it uses the NodeConfig. It reports false if that cannot be read either.
func (w *World) explain(snapshot *model.Snapshot, details *live.Details, hasReport bool) (explained []model.ExplainedComponent, known bool) {
	node := snapshot.Nodes[0]
	served := w.served[node.Facts.Name]
	if details.Served != nil {
		served = details.Served
	}
	stored := w.hasReleases && (hasReport || w.hasAll(live.Reports))
	if !stored && served == nil {
		return nil, false
	}
	names := sets.New(snapshot.Components()...)
	if !stored {
		node.Reports = served.Status.Components
		for _, entry := range served.Spec.Components {
			names.Insert(entry.Name)
		}
	}
	for _, report := range node.Reports {
		names.Insert(report.Name)
	}

	for _, name := range sets.List(names) {
		switch {
		case w.hasReleases && (details.PodsErr == nil || !snapshot.UsesPods(name)):
			explained = append(explained, model.Explain(snapshot, node, []string{name}).Components...)
		case served == nil:
			return nil, false
		default:
			c, _ := snapshot.Served(served, name)
			e := model.ExplainedComponent{Component: c.Entry, NodeState: c.State, Report: c.Report}
			if c.Cause != "" {
				e.Causes = []string{c.Cause}
			}
			explained = append(explained, e)
		}
	}
	return explained, true
}

func (n *Node) addComponents(explained []model.ExplainedComponent) {
	worst := nodestate.NotSelected
	for i := range explained {
		worst = nodestate.Worse(worst, explained[i].NodeState)
		n.Components = append(n.Components, componentOf(&explained[i]))
	}
	n.State = Look(worst)
	slices.SortFunc(n.Components, func(a, b Component) int {
		switch {
		case a.State == b.State:
			return cmp.Compare(a.Name, b.Name)
		case nodestate.Worse(a.State, b.State) == a.State:
			return -1
		}
		return 1
	})
}

func (w *World) maintenanceOf(node *model.Node) (*Maintenance, error) {
	m := &Maintenance{Ready: node.Ready, Cordoned: node.Marks.Cordoned, Foreign: node.Marks.Foreign}
	if !w.hasReleases || !w.hasAll(live.Nodes, live.Reports, live.Policies, live.Ledgers) {
		return m, nil
	}
	all, err := w.maintenance()
	if err != nil {
		return m, err
	}
	m.PermitsKnown = true
	for _, entry := range slices.Concat(all.Permits, all.Waiting) {
		if entry.Name == node.Facts.Name {
			m.Permit, m.Off = &entry, all.Off
		}
	}
	return m, nil
}
