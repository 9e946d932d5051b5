package preview

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// HostGroup is the nodes on which the resources of a host component change in the same
// way, or whose agents would refuse its config for the same reason.
type HostGroup struct {
	Component string               `json:"component"`
	Changes   []hostpreview.Change `json:"changes,omitempty"`
	Error     string               `json:"error,omitempty"`
	Nodes     []string             `json:"nodes"`
}

// Refused reports whether an agent would refuse a host config, now or on resuming.
func (r *Result) Refused() bool {
	return r.hasRefusal() || r.Paused != nil && r.Paused.hasRefusal()
}

func (e *Effect) hasRefusal() bool {
	return slices.ContainsFunc(e.Hosts, func(group HostGroup) bool { return group.Error != "" })
}

// addHosts adds the differences in the resources of one component, if it is a host component.
func (e *Effect) addHosts(selection hostpreview.Selection, cache *render.Cache, before, after *finalState) {
	if !selection.May(after.Component) {
		return
	}
	renderer := hostpreview.NewRenderer(selection)
	renderHost := func(node string, result *render.Result) *hostpreview.Rendering {
		entry := entryOf(after.Component, result)
		entry.Config = &runtime.RawExtension{Raw: result.Config.Bytes()}
		return renderer.Render(node, entry)
	}
	var groups []HostGroup
	groupOf := map[string]int{}
	// known avoids comparing the same renderings again for each node.
	known := map[[2]*hostpreview.Rendering]int{}
	for i, node := range after.Nodes {
		name, fromResult, toResult := node.Facts.Name, before.render(cache, i), after.render(cache, i)
		if fromResult.Hash == toResult.Hash {
			continue
		}
		to := renderHost(name, toResult)
		if to == nil {
			continue
		}
		from := renderHost(name, fromResult)
		// What a node runs in place of a refused config is not known, so only the patch can be shown.
		if to.Err == nil && fromResult.State == nodeconfigv1alpha1.ComponentPresent && (from == nil || from.Err != nil) {
			continue
		}
		pair := [2]*hostpreview.Rendering{from, to}
		index, ok := known[pair]
		if !ok {
			group := HostGroup{Component: after.Component}
			if to.Err != nil {
				group.Error = to.Err.Error()
			} else {
				group.Changes = hostpreview.Compare(from, to)
			}
			index = indexOf(&groups, groupOf, fmt.Sprintf("%q", group), group)
			if to.Shared && (from == nil || from.Shared) {
				known[pair] = index
			}
		}
		groups[index].Nodes = append(groups[index].Nodes, name)
	}
	slices.SortStableFunc(groups, func(a, b HostGroup) int { return cmp.Compare(len(b.Nodes), len(a.Nodes)) })
	e.Hosts = append(e.Hosts, groups...)
}
