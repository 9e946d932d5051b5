package preview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/internal/plugin/hostpreview"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// effect shows a host component by its resources, and any other by its patch.
func (p printer) effect(e *Effect) {
	shown := sets.New[[2]string]()
	for _, group := range e.Hosts {
		for _, node := range group.Nodes {
			shown.Insert([2]string{group.Component, node})
		}
	}
	var others []Group
	for _, group := range e.Groups {
		group.Nodes = slices.DeleteFunc(slices.Clone(group.Nodes), func(node string) bool { return shown.Has([2]string{group.Component, node}) })
		if len(group.Nodes) > 0 {
			others = append(others, group)
		}
	}
	p.groups(others)
	p.hostGroups(e.Hosts)
}

// shape is equal for groups that change the same fields of the same resources, and for
// errors at the same path.
func (g *HostGroup) shape() string {
	path, _, _ := strings.Cut(g.Error, ": ")
	parts := []string{g.Component, path}
	for _, change := range g.Changes {
		parts = append(parts, change.Resource, string(change.Action))
		for _, field := range change.Fields {
			parts = append(parts, field.Name)
		}
	}
	return fmt.Sprintf("%q", parts)
}

func (p printer) hostGroups(groups []HostGroup) {
	alike := map[string][]HostGroup{}
	for _, group := range groups {
		alike[group.shape()] = append(alike[group.shape()], group)
	}
	for _, group := range groups {
		similar, pending := alike[group.shape()]
		if !pending {
			continue
		}
		p.hostGroup(group)
		if !p.all && len(similar) > maxAlike {
			others := 0
			for _, other := range similar[1:] {
				others += len(other.Nodes)
			}
			p.Text(terminal.Plain, "", "Likewise, with other values, on %s; --all shows each.", terminal.Count(others, "more node"))
			delete(alike, group.shape())
		}
	}
}

func (p printer) hostGroup(g HostGroup) {
	where := fmt.Sprintf("on %s: %s", terminal.Count(len(g.Nodes), "node"), p.nodes(g.Nodes))
	if g.Error != "" {
		p.Heading("%s would fail %s", g.Component, where)
		p.Text(terminal.Red, "! ", "%s", g.Error)
		return
	}
	p.Heading("%s changes %s", g.Component, where)
	if len(g.Changes) == 0 {
		p.Line(terminal.Plain, "The config changes, but its resources stay the same.")
	}
	for _, change := range g.Changes {
		p.hostChange(change)
	}
}

var diffStyles = map[byte]terminal.Style{'-': terminal.Red, '+': terminal.Green}

func (p printer) hostChange(c hostpreview.Change) {
	// A diff names its file, and shows by /dev/null that it is added or removed.
	if c.Diff == "" && (c.Action != hostpreview.Changed || len(c.Fields) == 0) {
		p.Line(terminal.Yellow, fmt.Sprintf("%s %s", c.Resource, c.Action))
	}
	for _, field := range c.Fields {
		values := cmp.Or(field.To, "(not set)")
		if c.Action == hostpreview.Changed {
			values = cmp.Or(field.From, "(not set)") + " -> " + values
		}
		p.Line(terminal.Yellow, fmt.Sprintf("%s %s: %s", c.Resource, field.Name, values))
	}
	for line := range strings.Lines(c.Diff) {
		p.Line(diffStyles[line[0]], strings.TrimSuffix(line, "\n"))
	}
}
