package display

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// maxDriftGroups bounds the text when every node differs in its own way.
const maxDriftGroups = 10

// Drift prints the groups of drifted nodes and then the counts, which so stay on
// the screen. With all, it leaves out no group and no name.
func Drift(out *terminal.Printer, d *model.Drift, all bool) {
	if len(d.Components) == 0 {
		out.Text(terminal.Plain, "", "Nothing can drift: no released config applies to the %s.", terminal.Count(d.Nodes, "node"))
		return
	}
	list := func(names []string) string {
		if all {
			return strings.Join(names, ", ")
		}
		return terminal.Sample(names, len(names))
	}
	groups := d.Groups
	if !all {
		groups = groups[:min(len(groups), maxDriftGroups)]
	}
	for _, group := range groups {
		out.Heading("%s differs on %s: %s", group.Component, terminal.Count(len(group.Nodes), "node"), list(group.Nodes))
		for _, difference := range group.Differences {
			out.Text(terminal.Yellow, "  ", "%s", describeDifference(difference))
			printReportedDiff(out, difference.Diff)
		}
	}
	if more := len(d.Groups) - len(groups); more > 0 {
		out.Gap()
		out.Text(terminal.Plain, "", "And %s; --all shows every group.", terminal.Count(more, "more group"))
	}
	printDriftCounts(out, d.Components, list)
	out.Gap()
	out.Text(terminal.Plain, "", "%s", driftVerdict(d))
}

func describeDifference(difference nodeconfigv1alpha1.Difference) string {
	if difference.Message == "" {
		return difference.Resource
	}
	return difference.Resource + ": " + difference.Message
}

// printReportedDiff indents every line, so that an agent's text cannot pass for the plugin's.
func printReportedDiff(out *terminal.Printer, diff string) {
	for line := range strings.Lines(diff) {
		style := terminal.Plain
		switch line[0] {
		case '-':
			style = terminal.Red
		case '+':
			style = terminal.Green
		}
		out.Line(style, "    "+strings.TrimSuffix(line, "\n"))
	}
}

func printDriftCounts(out *terminal.Printer, components []model.ComponentDrift, list func([]string) string) {
	rows := [][]string{{"COMPONENT", "NODES", "DRIFTED", "CLEAN", "NO REPORT", "NO AGENT", "REPAIRS"}}
	var notes []string
	for _, c := range components {
		row := []string{c.Name}
		for _, count := range []int{c.Nodes, c.Drifted, c.Clean, c.NoReport, c.NoAgent} {
			row = append(row, strconv.Itoa(count))
		}
		rows = append(rows, append(row, strconv.FormatInt(c.Repairs, 10)))

		var repaired []string
		for _, node := range c.Repaired {
			repaired = append(repaired, fmt.Sprintf("%s (%d)", node.Node, node.Repairs))
		}
		note := func(what string, nodes []string) {
			if len(nodes) > 0 {
				notes = append(notes, fmt.Sprintf("%s %s on %s", c.Name, what, list(nodes)))
			}
		}
		note("was repaired", repaired)
		note("has no report about drift", c.NoReportNodes)
		note("has no agent", c.NoAgentNodes)
	}
	out.Gap()
	out.Table("", rows)
	if len(notes) > 0 {
		out.Gap()
	}
	for _, note := range notes {
		out.Text(terminal.Plain, "  ", "%s", note)
	}
}

func driftVerdict(d *model.Drift) string {
	switch {
	case d.Drifted > 0:
		return fmt.Sprintf("Drift on %d of %s.", d.Drifted, terminal.Count(d.Nodes, "node"))
	case slices.ContainsFunc(d.Components, func(c model.ComponentDrift) bool { return c.NoReport+c.NoAgent > 0 }):
		return "No drift is reported. Nodes with no agent or no report may still differ."
	}
	return "No drift."
}

// printNodeDrift prints the drift of one component in an explanation. The report may be nil.
func printNodeDrift(out *terminal.Printer, node string, report *nodeconfigv1alpha1.ComponentStatus) {
	if nodestate.HasDrift(report) {
		out.Gap()
		out.Text(terminal.Plain, "  ", "Drift; kubectl nodeconfig drift %s shows the diffs:", node)
		for _, difference := range report.Differences() {
			out.Text(terminal.Yellow, "    ", "%s", describeDifference(difference))
		}
	}
	if report != nil && report.Repairs > 0 {
		out.Gap()
		out.Text(terminal.Plain, "  ", "Differences that the agent has repaired: %d", report.Repairs)
	}
}
