package display

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// Maintenance prints the budgets, the permits and the nodes that wait.
func Maintenance(out *terminal.Printer, m *model.Maintenance) {
	rows := [][]string{{"POLICY", "NODES", "BUDGET", "STATE", "NEXT WINDOW", "USED BY"}}
	for _, b := range m.Budgets {
		next, users := "-", "-"
		if b.NextWindow != nil {
			next = b.NextWindow.Format(time.RFC3339)
		}
		var names []string
		for _, node := range b.UsedBy {
			names = append(names, node.Name+" ("+node.Reason+")")
		}
		if len(names) > 0 {
			users = terminal.Sample(names, len(names))
		}
		rows = append(rows, []string{cmp.Or(b.Policy, "(none)"), strconv.Itoa(b.Nodes), strconv.Itoa(b.MaxUnavailable), b.State, next, users})
	}
	out.Table("", rows)
	for _, b := range m.Budgets {
		if b.Error != "" {
			out.Text(terminal.Red, "", "%s permits nothing: %s", b.Policy, b.Error)
		}
	}
	if m.Off != "" {
		out.Text(terminal.Red, "", "No node can get a permit: %s", m.Off)
	}

	if len(m.Permits)+len(m.Waiting) == 0 {
		out.Heading("No node holds a permit, and none waits for one.")
	}
	if len(m.Permits) > 0 {
		out.Heading("Nodes with a permit:")
	}
	for _, node := range m.Permits {
		out.Text(terminal.Yellow, "  ", "%s: %s since %s, for %s", node.Name, node.Reason, node.Since.UTC().Format(time.RFC3339), cmp.Or(strings.Join(node.Components, ", "), "-"))
		out.Text(terminal.Plain, "    ", "%s", node.Message)
	}

	// Most nodes wait for the same thing, so each cause is printed once.
	type cause struct{ reason, components, message string }
	var causes []cause
	nodes := map[cause][]string{}
	for _, node := range m.Waiting {
		c := cause{node.Reason, strings.Join(node.Components, ", "), node.Message}
		if nodes[c] == nil {
			causes = append(causes, c)
		}
		nodes[c] = append(nodes[c], node.Name)
	}
	if len(causes) > 0 {
		out.Heading("Nodes that wait:")
	}
	for _, c := range causes {
		out.Text(terminal.Yellow, "  ", "%s: %s, for %s", terminal.Sample(nodes[c], len(nodes[c])), c.reason, c.components)
		out.Text(terminal.Plain, "    ", "%s", c.message)
	}
}
