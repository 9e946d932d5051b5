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
	rows := [][]string{{"REVISION", "NAME", "AGE", "STATUS"}}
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
		rows = append(rows, []string{strconv.FormatInt(r.Number, 10), r.Name, duration.HumanDuration(now.Sub(r.Created.Time)), strings.Join(status, ", ")})
	}
	out.Table("", rows)
}
