package preview

import (
	"cmp"
	"fmt"
	"slices"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// unlisted is the rendering of a component that has not been released to a node.
var unlisted = &render.Result{State: nodeconfigv1alpha1.ComponentAbsent, Hash: render.AbsentHash}

// withheld is the rendering of a component that would be Absent on an uninitialized
// node. It is not listed there, so the node keeps what it runs.
var withheld = &render.Result{}

func (r *finalState) render(cache *render.Cache, node int) *render.Result {
	if r.release == nil {
		return unlisted
	}
	assignment := r.release.Assign(r.Nodes[node])
	switch {
	case assignment.Withheld:
		return withheld
	case !assignment.Listed:
		return unlisted
	}
	return cache.Render(assignment.Sources, r.Nodes[node].Facts)
}

// add adds the differences in one component.
func (e *Effect) add(cache *render.Cache, before, after *finalState) {
	var groups []Group
	outcomeOf, groupOf := map[string]int{}, map[string]int{}
	// known avoids computing the same patch again for each node.
	known := map[[3]string]int{}
	for i, node := range after.Nodes {
		from, to := before.render(cache, i), after.render(cache, i)
		switch {
		case to == withheld && (from == withheld || from == unlisted):
			continue
		case from == withheld:
			from = unlisted
		}
		same := from.Hash == to.Hash && from.Message == to.Message
		if same && slices.Equal(from.Sources, to.Sources) && (from == unlisted) == (to == unlisted) {
			continue
		}
		entry := entryOf(after.Component, to)
		index := indexOf(&e.Outcomes, outcomeOf, fmt.Sprint(entry), Outcome{Component: entry})
		e.Outcomes[index].Nodes = append(e.Outcomes[index].Nodes, node.Facts.Name)
		if same || to == withheld {
			continue
		}

		pair := [3]string{from.Hash, to.Hash, to.Message}
		index, ok := known[pair]
		if !ok {
			group := Group{Component: after.Component, From: from.State, To: to.State, Message: to.Message}
			if to.State == nodeconfigv1alpha1.ComponentPresent {
				group.Patch = patch(from.Config.Bytes(), to.Config.Bytes())
				group.Secrets = secretChanges(from.Secrets, to.Secrets)
			}
			index = indexOf(&groups, groupOf, fmt.Sprintf("%q", group), group)
			known[pair] = index
		}
		groups[index].Nodes = append(groups[index].Nodes, node.Facts.Name)
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return cmp.Compare(len(b.Nodes), len(a.Nodes)) })
	e.Groups = append(e.Groups, groups...)
}

// indexOf returns the index of the item with that key, and appends item if there is none.
func indexOf[T any](items *[]T, indexes map[string]int, key string, item T) int {
	index, ok := indexes[key]
	if !ok {
		index, indexes[key] = len(*items), len(*items)
		*items = append(*items, item)
	}
	return index
}
