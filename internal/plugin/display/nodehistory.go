package display

import (
	"maps"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// NodeHistory prints a table with one line for each revision of each entry.
func NodeHistory(out *terminal.Printer, h *model.NodeHistory) {
	if len(h.Entries) == 0 {
		out.Text(terminal.Plain, "", "No agent on %s has reported a result yet.", h.Node)
		return
	}
	rows := [][]string{{"TIME", "COMPONENT", "RESULT", "HASH", "REVISION", "CHANGE-CAUSE"}}
	for _, e := range h.Entries {
		result := string(e.Result)
		if e.Reason != "" {
			result += " (" + e.Reason + ")"
		}
		rows = appendConfig(rows, []string{model.Timestamp(e.From.Time), e.Component, result}, e.Config)
		if e.Running != nil && e.Running.Hash != e.Config.Hash {
			rows = appendConfig(rows, []string{"", "", "  runs instead"}, e.Running)
		}
	}
	out.Table("", rows)
	if slices.ContainsFunc(h.Entries, func(e model.HistoryEntry) bool { return e.Result == model.HistoryGap }) {
		out.Gap()
		out.Text(terminal.Yellow, "", "Gap: from then until the component's next entry, changes may not have been recorded.")
	}
	if h.PrunedBefore != nil {
		out.Gap()
		out.Text(terminal.Plain, "", "Entries that ended before %s have been pruned.", model.Timestamp(h.PrunedBefore.Time))
	}
}

// appendConfig adds the rows of a config, which may be nil. The first begins with lead.
func appendConfig(rows [][]string, lead []string, config *model.RecordedConfig) [][]string {
	switch {
	case config == nil:
		return append(rows, append(lead, "", "", ""))
	case config.Absent:
		return append(rows, append(lead, "(no config)", "", ""))
	case len(config.Revisions) == 0:
		return append(rows, append(lead, config.Hash, "(not known)", ""))
	}
	lead = append(lead, config.Hash)
	for _, revision := range config.Revisions {
		if revision.Gone {
			revision.Name += " (gone)"
		}
		rows, lead = append(rows, append(lead, revision.Name, revision.ChangeCause)), make([]string, len(lead))
	}
	return rows
}

// PastNode prints each config as a YAML document, with everything else in comments.
func PastNode(out *terminal.Printer, past *model.PastNode) {
	for i, c := range past.Components {
		if i > 0 {
			out.Line(terminal.Plain, "---")
		}
		out.Line(terminal.Bold, "# "+c.Component+" on "+past.Node+" at "+model.Timestamp(past.At.Time))
		if c.Unavailable != nil {
			out.Line(terminal.Yellow, "# Cannot be shown ("+string(c.Unavailable.Reason)+"): "+c.Unavailable.Message)
			continue
		}
		pastConfig(out, c)
	}
}

func pastConfig(out *terminal.Printer, c model.PastConfig) {
	comment := func(words ...string) { out.Line(terminal.Plain, "# "+strings.Join(words, " ")) }
	e := c.Entry
	until := "now"
	if e.Until != nil {
		until = model.Timestamp(e.Until.Time)
	}
	comment("From", model.Timestamp(e.From.Time), "until", until)
	if e.Result == model.HistoryFailed {
		comment("Failed:", e.Config.Hash, e.Reason)
	}
	if e.Running.Absent {
		comment("The node had no config for this component.")
		return
	}
	comment("Hash:", e.Running.Hash)
	for _, revision := range e.Running.Revisions {
		if revision.ChangeCause != "" {
			revision.Name += " (" + revision.ChangeCause + ")"
		}
		comment("Revision:", revision.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Secrets)) {
		comment("Secret:", name, "with the ID", c.Secrets[name])
	}
	out.Data(terminal.YAML, c.Config)
}
