package view

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Fleet is the first view. Its filter applies to the nodes only, so that it hides no concern.
type Fleet struct {
	// Advice is set if the cluster has no config or no node.
	Advice   *Advice   `json:"advice,omitempty"`
	Concerns []Concern `json:"concerns,omitempty"`
	// Complete is true if everything was read that could raise a concern.
	Complete bool      `json:"complete"`
	Underway []Summary `json:"underway,omitempty"`

	// Components and Labels are the choices for the filter.
	Components    []string `json:"components"`
	Labels        []string `json:"labels"`
	GroupBy       string   `json:"groupBy"`
	SelectorError string   `json:"selectorError,omitempty"`

	// Total counts all nodes, and Shown those in the groups.
	Total int `json:"total"`
	Shown int `json:"shown"`
	// Counts ignore the filter's states.
	Counts []Count `json:"counts"`
	Groups []Group `json:"groups,omitempty"`
}

// Count is the number of nodes in a state.
type Count struct {
	State Look `json:"state"`
	Nodes int  `json:"nodes"`
}

// Group is the nodes with one value of a label.
type Group struct {
	Value      string `json:"value"`
	Unlabelled bool   `json:"unlabelled,omitempty"`
	Cells      []Cell `json:"cells"`
}

// alwaysCounted are listed even if no node has them.
var alwaysCounted = append(slices.Clone(troubles), Drifted, Look(nodestate.Pending), noAgent, Look(nodestate.InStep))

// Fleet returns the view of the fleet.
func (w *World) Fleet(filter Filter) *Page {
	page, more := w.page()
	if !more {
		return page
	}
	f := &Fleet{
		Concerns: w.concerns(), Complete: w.hasAll(live.NodeConfigs, live.Configs), Components: []string{},
		SelectorError: filter.SelectorError, Total: len(w.snapshot.Nodes),
	}
	page.Fleet = f
	if len(f.Concerns) == 0 && f.Complete && page.Outage == nil {
		f.Advice = w.noConfigs()
		if f.Total == 0 {
			f.Advice = &Advice{Title: "The cluster has no nodes", Text: "Each Node appears here as soon as it joins.", Command: w.session.command("get", "nodes")}
		}
	}
	for _, progress := range w.summary().Configs {
		if progress.Phase == model.Progressing {
			f.Underway = append(f.Underway, summarize(w.snapshot.Configs[progress.Name]))
		}
	}
	for _, component := range w.summary().Components {
		f.Components = append(f.Components, component.Name)
	}

	keys := sets.New[string]()
	for _, node := range w.snapshot.Nodes {
		for key := range node.Facts.Labels {
			keys.Insert(key)
		}
	}
	f.Labels = sets.List(keys)
	if filter.GroupBy != nil {
		f.GroupBy = *filter.GroupBy
	} else if keys.Has(corev1.LabelTopologyZone) {
		f.GroupBy = corev1.LabelTopologyZone
	}
	w.addNodes(f, filter)
	return page
}

func (w *World) addNodes(f *Fleet, filter Filter) {
	components := f.Components
	if filter.Component != "" {
		components = []string{filter.Component}
	}
	type key struct {
		value    string
		labelled bool
	}
	groups, counts, marks := map[key][]Cell{}, map[Look]int{}, w.marks(components)
	for _, node := range w.snapshot.Nodes {
		if !filter.selects(node.Facts.Name, node.Facts.Labels) {
			continue
		}
		cell := w.cell(node.Facts.Name, components)
		if cell.State != Failed {
			cell.Marked = marks[cell.Name]
		}
		counts[cell.State]++
		if cell.Drifted {
			counts[Drifted]++
		}
		if filter.shows(cell) {
			var k key
			k.value, k.labelled = node.Facts.Labels[f.GroupBy]
			groups[k] = append(groups[k], cell)
			f.Shown++
		}
	}

	for _, state := range slices.Concat(alwaysCounted, []Look{Look(nodestate.NotSelected), Unknown}) {
		if counts[state] > 0 || slices.Contains(alwaysCounted, state) || slices.Contains(filter.States, state) {
			f.Counts = append(f.Counts, Count{state, counts[state]})
		}
	}
	for k, cells := range groups {
		sortCells(cells)
		f.Groups = append(f.Groups, Group{Value: k.value, Unlabelled: !k.labelled, Cells: cells})
	}
	last := func(g Group) int { return map[bool]int{true: 1}[g.Unlabelled] }
	slices.SortFunc(f.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Cells[0].urgency(), b.Cells[0].urgency()), cmp.Compare(last(a), last(b)), compareNames(a.Value, b.Value))
	})
}

// cell has the worst state of the components on the node.
func (w *World) cell(node string, components []string) Cell {
	object := w.served[node]
	if object == nil {
		return Cell{Name: node, State: Unknown}
	}
	cell, worst := Cell{Name: node}, nodestate.NotSelected
	for _, name := range components {
		c, _ := w.snapshot.Served(object, name)
		if nodestate.Worse(worst, c.State) != worst {
			worst = c.State
			if slices.Contains(troubles, Look(worst)) {
				cell.Cause = brief(name + ": " + c.Cause)
			}
		}
		cell.Changing = cell.Changing || c.Entry.AttemptID != ""
		cell.Drifted = cell.Drifted || nodestate.HasDrift(c.Report)
	}
	cell.State = Look(worst)
	return cell
}

// failedInRollout reports whether only a rollout has the failure on record. The status of
// a Degraded config just repeats what agents report.
func (w *World) failedInRollout(failure model.Failure) bool {
	return failure.Config != "" && model.ProgressOf(w.snapshot.Configs[failure.Config].ClusterConfig).Phase != model.Degraded
}

// marks returns the Marked of each cell that has one.
func (w *World) marks(components []string) map[string]string {
	marks := map[string]string{}
	for _, component := range w.summary().Components {
		for _, failure := range component.Failures {
			if w.failedInRollout(failure) && slices.Contains(components, component.Name) {
				marks[failure.Node] = "failed in the rollout of " + failure.Config
			}
		}
	}
	return marks
}
