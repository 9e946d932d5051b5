package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// maxValueColumn leaves half of 80 columns for the origins. The origins of a longer value go below it.
const maxValueColumn = 38

// The bounds, in columns, on the room for a value that is quoted among the origins.
const minQuoted, maxQuoted = 16, 63

var stateWords = map[nodestate.State]string{
	nodestate.Lost:        "agent lost",
	nodestate.Blocked:     "blocked",
	nodestate.Failed:      "failed",
	nodestate.NotSelected: "not selected",
	nodestate.NoAgent:     "no agent",
	nodestate.Pending:     "pending",
	nodestate.InStep:      "in step",
}

// Explanation prints the explanation of a node.
func Explanation(out *terminal.Printer, e *model.Explanation) {
	if len(e.Components) == 0 {
		out.Text(terminal.Plain, "", "There is no ClusterConfig yet, so nothing is configured on %s.", e.Node)
	}
	for _, c := range e.Components {
		out.Heading("%s on %s: %s", c.Name, e.Node, stateWords[c.NodeState])
		for _, cause := range c.Causes {
			out.Text(terminal.Yellow, "! ", "%s", cause)
		}
		printNodeDrift(out, e.Node, c.Report)
		if len(c.Sources) > 0 {
			rows := [][]string{{"CONFIG", "PRIORITY", "REVISION"}}
			for _, source := range slices.Backward(c.Sources) {
				rows = append(rows, []string{source.Name, fmt.Sprint(source.Priority), source.Revision})
			}
			out.Gap()
			out.Table("  ", rows)
		}
		printValues(out, c.Values)
		if len(c.NotSelecting) > 0 {
			out.Gap()
			out.Line(terminal.Plain, "  Configs that do not select this node:")
		}
		for _, other := range c.NotSelecting {
			out.Text(terminal.Plain, "    ", "%s: %s", other.Config, other.Reason)
		}
	}
}

func printValues(out *terminal.Printer, entries []render.Entry) {
	if len(entries) == 0 {
		return
	}
	values, width := make([]string, len(entries)), len("VALUE")
	for i, entry := range entries {
		value := string(entry.Value)
		if entry.Conflict {
			value = "(conflict)"
		} else if entry.Deleted {
			value = "(deleted)"
		}
		values[i] = cmp.Or(entry.Path, "(all)") + ": " + value
		if columns := terminal.Columns(values[i]); columns <= maxValueColumn {
			width = max(width, columns)
		}
	}
	// A quoted value is one word, which the terminal would break if it overran the line.
	indent, room := strings.Repeat(" ", width+7), maxQuoted
	if out.Width() > 0 {
		room = max(minQuoted, min(room, out.Width()-len(indent)))
	}
	out.Gap()
	out.Line(terminal.Plain, "  "+terminal.Pad("VALUE", width+3)+"FROM")
	for i, entry := range entries {
		style, left := terminal.Plain, values[i]
		if entry.Conflict {
			style = terminal.Red
		}
		if terminal.Columns(left) > width {
			out.Line(style, "  "+left)
			left = ""
		}
		for _, origin := range origins(entry, room) {
			out.Text(style, "  "+terminal.Pad(left, width+3), "%s", origin)
			left = ""
		}
		for _, setting := range entry.Overrode {
			out.Text(style, indent, "overrides %s", describe(setting, room))
		}
	}
}

// origins returns the lines that say where an entry's value came from.
func origins(entry render.Entry, room int) []string {
	var lines, names []string
	if entry.Default {
		lines = append(lines, "the schema's default")
	}
	for _, setting := range entry.SetBy {
		switch {
		case entry.Conflict || entry.Default:
			lines = append(lines, describe(setting, room))
		case setting.Expression != "":
			lines = append(lines, setting.Config+", by $cel: "+setting.Expression)
		default:
			names = append(names, setting.Config)
		}
	}
	if len(names) > 0 || len(lines) == 0 {
		lines = append(lines, strings.Join(names, ", "))
	}
	return lines
}

func describe(setting render.Setting, room int) string {
	what := shorten(string(setting.Value), room)
	if setting.Delete {
		what = "$delete"
	}
	if setting.Path != "" {
		what += " at " + setting.Path
	}
	return what + " from " + setting.Config
}

// shorten fits JSON into room columns, and cuts it between words where it can.
func shorten(value string, room int) string {
	const ellipsis = "..."
	if terminal.Columns(value) <= room {
		return value
	}
	runes := []rune(value)
	runes = runes[:min(len(runes), room)]
	for terminal.Columns(string(runes))+len(ellipsis) > room {
		runes = runes[:len(runes)-1]
	}
	head := string(runes)
	if end := strings.LastIndexAny(head, ",: "); end > 0 {
		head = head[:end+1]
	}
	return head + ellipsis
}
