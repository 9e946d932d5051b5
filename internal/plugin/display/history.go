package display

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// History prints a config's revisions as a table.
func History(out *terminal.Printer, h *model.History, now time.Time) {
	rows := [][]string{{"REVISION", "NAME", "AGE", "STATUS", "CHANGE-CAUSE"}}
	for _, r := range h.Revisions {
		var status []string
		if r.Current {
			status = append(status, "present")
		}
		if r.Stable {
			status = append(status, "stable")
		} else if r.Previous {
			status = append(status, "stable before")
		}
		if r.Rotated {
			status = append(status, "secrets rotated")
		}
		rows = append(rows, []string{
			strconv.FormatInt(r.Number, 10), r.Name, duration.HumanDuration(now.Sub(r.Created.Time)), strings.Join(status, ", "), r.ChangeCause,
		})
	}
	out.Table("", rows)
}

// RevisionDiffs prints the diff of each revision that has one.
func RevisionDiffs(out *terminal.Printer, h *model.History) {
	for _, r := range h.Revisions {
		switch {
		case r.Diff == nil:
			continue
		case !r.Diff.Whole:
			out.Heading("Revision %d (%s), compared with %s", r.Number, r.Name, r.Diff.From)
		case r.Diff.From != "":
			out.Heading("Revision %d (%s), in full, because %s is no longer kept", r.Number, r.Name, r.Diff.From)
		default:
			out.Heading("Revision %d (%s), in full", r.Number, r.Name)
		}
		for line := range strings.Lines(r.Diff.Unified) {
			style := map[byte]terminal.Style{'-': terminal.Red, '+': terminal.Green}[line[0]]
			out.Line(style, strings.TrimSuffix(line, "\n"))
		}
	}
}
