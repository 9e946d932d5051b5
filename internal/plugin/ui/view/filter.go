package view

import (
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// Filter says which nodes the fleet shows, and how.
type Filter struct {
	// Component is empty for all of them.
	Component string
	// GroupBy is a label's key, or empty for one group. If it is nil, the fleet chooses.
	GroupBy *string
	// Name is a part of a node's name.
	Name string
	// Selector selects nothing if SelectorError is set.
	Selector      labels.Selector
	SelectorError string
	// States is empty for all of them.
	States []Look
}

// ParseFilter returns the filter in the query of an address.
func ParseFilter(query url.Values) Filter {
	f := Filter{Component: query.Get("component"), Name: strings.ToLower(strings.TrimSpace(query.Get("name")))}
	if query.Has("group") {
		f.GroupBy = new(query.Get("group"))
	}
	var err error
	if f.Selector, err = labels.Parse(query.Get("selector")); err != nil {
		f.Selector, f.SelectorError = labels.Nothing(), "The selector is not valid: "+err.Error()
	}
	for state := range strings.SplitSeq(query.Get("state"), ",") {
		if state != "" {
			f.States = append(f.States, Look(state))
		}
	}
	return f
}

func (f Filter) selects(name string, nodeLabels map[string]string) bool {
	return strings.Contains(name, f.Name) && f.Selector.Matches(labels.Set(nodeLabels))
}

func (f Filter) shows(cell Cell) bool {
	return len(f.States) == 0 || slices.Contains(f.States, cell.State) || cell.Drifted && slices.Contains(f.States, Drifted)
}
