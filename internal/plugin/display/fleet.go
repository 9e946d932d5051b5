package display

import (
	"slices"
	"strconv"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// maxListedConfigs keeps the fleet's text to about one screen.
const maxListedConfigs = 5

// Fleet prints the summary of the fleet.
func Fleet(out *terminal.Printer, f *model.Fleet) {
	if len(f.Components) == 0 {
		out.Text(terminal.Plain, "", "There is no ClusterConfig yet, so nothing is configured on the %s.", terminal.Count(f.Nodes, "node"))
		return
	}
	rows := [][]string{{"COMPONENT", "NODES", "IN STEP", "PENDING", "FAILED", "BLOCKED", "NO AGENT"}}
	anyLost := slices.ContainsFunc(f.Components, func(c model.ComponentCounts) bool { return c.Lost > 0 })
	if anyLost {
		rows[0] = append(rows[0], "LOST")
	}
	for _, c := range f.Components {
		row := []string{c.Name}
		for _, count := range []int{c.Nodes, c.InStep, c.Pending, c.Failed, c.Blocked, c.NoAgent} {
			row = append(row, strconv.Itoa(count))
		}
		if anyLost {
			row = append(row, strconv.Itoa(c.Lost))
		}
		rows = append(rows, row)
	}
	out.Table("", rows)

	if slices.ContainsFunc(f.Components, func(c model.ComponentCounts) bool { return len(c.Failures)+c.Blocked+c.Lost > 0 }) {
		out.Heading("Nodes in trouble; kubectl nodeconfig explain NODE says more:")
	}
	for _, c := range f.Components {
		componentCauses(out, &c)
	}

	if slices.ContainsFunc(f.Components, func(c model.ComponentCounts) bool { return c.Drifted > 0 }) {
		out.Heading("Nodes with drift; kubectl nodeconfig drift shows the differences:")
	}
	for _, c := range f.Components {
		if c.Drifted > 0 {
			out.Text(terminal.Yellow, "  ", "%s has drifted on %s", c.Name, terminal.Sample(c.DriftedNodes, c.Drifted))
		}
	}

	if len(f.Configs) > 0 {
		out.Heading("Configs that are not ready:")
	}
	for _, p := range f.Configs[:min(len(f.Configs), maxListedConfigs)] {
		out.Text(terminal.Yellow, "  ", "%s (%s), %d of %d updated", p.Name, p.Reason, p.Updated, p.Selected)
		out.Text(terminal.Plain, "    ", "%s", p.Message)
	}
	if more := len(f.Configs) - maxListedConfigs; more > 0 {
		out.Text(terminal.Plain, "  ", "and %d more; kubectl get clusterconfigs lists them", more)
	}
}
