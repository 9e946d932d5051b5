package display

import (
	"fmt"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func counts(p model.Progress) string {
	return fmt.Sprintf("%d of %d updated, %d in flight, %d failed, %d waiting", p.Updated, p.Selected, p.InFlight, p.Failed, p.Waiting)
}

// ProgressLine prints the progress as one line, for a log.
func ProgressLine(out *terminal.Printer, p model.Progress) {
	out.Line(terminal.Plain, fmt.Sprintf("%s: %s; %s: %s", p.Name, counts(p), p.Reason, p.Message))
}

// ProgressBar prints the progress with a bar, for a terminal.
func ProgressBar(out *terminal.Printer, p model.Progress) {
	style := map[model.Phase]terminal.Style{model.Complete: terminal.Green, model.Stalled: terminal.Red, model.Degraded: terminal.Red}[p.Phase]
	out.Text(terminal.Bold, "", "%s %s", p.Name, strings.TrimPrefix(p.Revision, p.Name+"-"))
	out.Line(style, bar(p, min(max(out.Width()-len("[] 100% "), 10), 50)))
	out.Text(terminal.Plain, "", "%s", counts(p))
	out.Text(style, "", "%s: %s", p.Reason, p.Message)
}

// bar gives at least one cell to the nodes in flight and to the failed ones, however few.
func bar(p model.Progress, cells int) string {
	total := max(1, int(p.Selected))
	up := func(nodes int32) int { return (int(nodes)*cells + total - 1) / total }
	failed := min(up(p.Failed), cells)
	inFlight := min(up(p.InFlight), cells-failed)
	updated := min(int(p.Updated)*cells/total, cells-failed-inFlight)
	return fmt.Sprintf("[%s%s%s%s] %d%%", strings.Repeat("#", updated), strings.Repeat(">", inFlight), strings.Repeat("x", failed),
		strings.Repeat(".", cells-updated-inFlight-failed), int(p.Updated)*100/total)
}

// Failures lists the nodes that failed, with their agents' messages.
func Failures(out *terminal.Printer, p model.Progress) {
	for _, failure := range p.Failures {
		out.Text(terminal.Plain, "  ", "%s: %s", failure.NodeName, nodestate.FailureText(failure.Reason, failure.Message))
	}
}

// Permits lists the nodes that hold a permit or wait for one.
func Permits(out *terminal.Printer, p model.Progress) {
	for _, status := range p.Permits {
		out.Text(terminal.Plain, "  ", "%s %s", status.NodeName, model.DescribePermit(status))
	}
}
