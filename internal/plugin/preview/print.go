package preview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/util/sets"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

const (
	// maxAlike is how many groups that differ only in their values are shown one by
	// one. A value that comes from the node puts every node in its own group.
	maxAlike = 4
	// contextLines surround a change within a text of several lines.
	contextLines = 2
	// maxInline is the longest map or list that is shown on its path's line.
	maxInline = 40
)

// Print writes the result as text. Unless all is set, it shortens what repeats.
func (r *Result) Print(out *terminal.Printer, all bool) {
	p := printer{out, all}
	for _, change := range r.Configs {
		p.Line(terminal.Plain, fmt.Sprintf("clusterconfig/%s %s", change.Name, change.Action))
	}
	for _, change := range r.Policies {
		p.Line(terminal.Plain, fmt.Sprintf("componentpolicy/%s %s", change.Component, change.Action))
	}
	p.labels(r.Labels)
	p.effect(&r.Effect)
	p.stages(r.Stages)
	p.conflicts(r.Conflicts)
	p.remarks("Held, so no node gets these:", terminal.Red, r.Held)
	p.losses(r.Groups)
	if r.Paused != nil && len(r.Paused.Groups) > 0 {
		p.Heading("Paused. What follows waits until you resume %s:", strings.Join(r.Paused.Configs, ", "))
		p.effect(&r.Paused.Effect)
		p.losses(r.Paused.Groups)
	}
	p.remarks("Notes:", terminal.Plain, r.Notes)
	p.Gap()
	p.Text(terminal.Plain, "", "%s", r.summary())
}

func (r *Result) summary() string {
	text := "No node would change"
	if n := r.countNodes(); n > 0 {
		text = terminal.Count(n, "node") + " would change"
	}
	if r.Paused != nil && len(r.Paused.Groups) > 0 {
		text += " now, and " + terminal.Count(r.Paused.countNodes(), "node") + " on resuming"
	}
	if len(r.Held) > 0 {
		text += "; " + terminal.Count(len(r.Held), "config") + " would be held"
	}
	if r.Refused() {
		text += "; agents would refuse a host config"
	}
	return text + "."
}

func (e *Effect) countNodes() int {
	nodes := sets.New[string]()
	for _, group := range e.Groups {
		nodes.Insert(group.Nodes...)
	}
	return nodes.Len()
}

type printer struct {
	*terminal.Printer
	all bool
}

func (p printer) nodes(names []string) string {
	if p.all {
		return strings.Join(names, ", ")
	}
	return terminal.Sample(names, len(names))
}

// maxLabelLines is how many changes of labels are shown one by one.
const maxLabelLines = 10

func (p printer) labels(changes []LabelChange) {
	for i, change := range changes {
		switch {
		case i == maxLabelLines && !p.all:
			p.Text(terminal.Plain, "", "and %d more; --all shows each", len(changes)-i)
			return
		case change.Value == nil:
			p.Text(terminal.Plain, "", "node/%s loses the label %s", change.Node, change.Key)
		default:
			p.Text(terminal.Plain, "", "node/%s labelled %s=%s", change.Node, change.Key, *change.Value)
		}
	}
}

// shape is equal for groups that change the same paths.
func (g *Group) shape() string {
	parts := []string{g.Component, string(g.From), string(g.To)}
	for _, op := range g.Patch {
		parts = append(parts, op.Op, op.Path)
	}
	return fmt.Sprintf("%q%q", parts, g.Secrets)
}

func (p printer) groups(groups []Group) {
	alike := map[string][]Group{}
	for _, group := range groups {
		alike[group.shape()] = append(alike[group.shape()], group)
	}
	for _, group := range groups {
		similar, pending := alike[group.shape()]
		if !pending || group.To == nodeconfigv1alpha1.ComponentAbsent {
			continue
		}
		p.group(group)
		if !p.all && len(similar) > maxAlike {
			others := Effect{Groups: similar[1:]}
			p.Text(terminal.Plain, "  ", "Likewise, with other values, on %s; --all shows each.", terminal.Count(others.countNodes(), "more node"))
			delete(alike, group.shape())
		}
	}
}

func (p printer) group(g Group) {
	verb := "changes"
	switch {
	case g.To == nodeconfigv1alpha1.ComponentBlocked:
		verb = "is blocked"
	case g.From == nodeconfigv1alpha1.ComponentBlocked:
		verb = "is unblocked"
	case g.From == nodeconfigv1alpha1.ComponentAbsent:
		verb = "is added"
	}
	p.Heading("%s %s on %s: %s", g.Component, verb, terminal.Count(len(g.Nodes), "node"), p.nodes(g.Nodes))
	if g.Message != "" {
		p.Text(terminal.Red, "! ", "%s", g.Message)
	}
	p.secrets(g.Secrets)
	for _, op := range g.Patch {
		if from, to, ok := longTexts(op); ok {
			p.textDiff(op.Path, from, to)
			continue
		}
		p.value(terminal.Red, "- ", op.oldPath, op.OldValue)
		p.value(terminal.Green, "+ ", op.Path, op.Value)
	}
}

// longTexts returns the lines of two strings, if either has several.
func longTexts(op Operation) (from, to []string, ok bool) {
	if op.OldValue == nil || op.Value == nil {
		return nil, nil, false
	}
	a, b, ok := decodeBoth[string]('"', op.OldValue, op.Value)
	from, to = strings.Split(a, "\n"), strings.Split(b, "\n")
	return from, to, ok && max(len(from), len(to)) > 2
}

func (p printer) textDiff(path string, from, to []string) {
	lines := func(style terminal.Style, sign string, lines []string) {
		for _, line := range lines {
			p.Line(style, sign+"   "+line)
		}
	}
	p.Line(terminal.Plain, "  "+path+": |")
	for _, hunk := range difflib.NewMatcher(from, to).GetGroupedOpCodes(contextLines) {
		if hunk[0].I1 > 0 {
			p.Line(terminal.Plain, fmt.Sprintf("    (line %d)", hunk[0].J1+1))
		}
		for _, block := range hunk {
			if block.Tag == 'e' {
				lines(terminal.Plain, " ", from[block.I1:block.I2])
				continue
			}
			lines(terminal.Red, "-", from[block.I1:block.I2])
			lines(terminal.Green, "+", to[block.J1:block.J2])
		}
	}
}

func (p printer) value(style terminal.Style, sign, path string, value json.RawMessage) {
	if value == nil {
		return
	}
	if len(value) > maxInline {
		if block, err := terminal.Marshal(terminal.YAML, value); err == nil && (value[0] != '"' || block[0] == '|') {
			lines := strings.Split(strings.TrimSuffix(string(block), "\n"), "\n")
			head, indent := "", "  "
			if value[0] == '"' {
				head, indent, lines = lines[0], "", lines[1:]
			}
			p.Line(style, sign+path+": "+head)
			for _, line := range lines {
				p.Line(style, sign+indent+line)
			}
			return
		}
	}
	p.Line(style, sign+path+": "+string(value))
}

func (p printer) conflicts(conflicts []Conflict) {
	if len(conflicts) > 0 {
		p.Heading("Conflicts:")
	}
	for _, c := range conflicts {
		claim := "both set " + c.Path
		if c.Path == "" {
			claim = "have different schemas"
		}
		p.Text(terminal.Red, "  ", "%s and %s %s on %s: %s", c.Configs[0], c.Configs[1], claim,
			terminal.Count(int(c.NodeCount), "node"), terminal.Sample(c.SampleNodeNames, int(c.NodeCount)))
	}
}

func (p printer) remarks(heading string, style terminal.Style, remarks []Remark) {
	if len(remarks) > 0 {
		p.Heading("%s", heading)
	}
	for _, remark := range remarks {
		p.Line(style, fmt.Sprintf("  %s (%s)", remark.Config, remark.Reason))
		p.Text(terminal.Plain, "    ", "%s", remark.Message)
	}
}

func (p printer) losses(groups []Group) {
	lost := map[string][]string{}
	for _, group := range groups {
		if group.To == nodeconfigv1alpha1.ComponentAbsent {
			lost[group.Component] = append(lost[group.Component], group.Nodes...)
		}
	}
	if len(lost) > 0 {
		p.Heading("Nodes that lose a component, which their agents then remove:")
	}
	for _, component := range sets.List(sets.KeySet(lost)) {
		nodes := lost[component]
		slices.Sort(nodes)
		p.Text(terminal.Yellow, "  ", "%s on %s: %s", component, terminal.Count(len(nodes), "node"), p.nodes(nodes))
	}
}
