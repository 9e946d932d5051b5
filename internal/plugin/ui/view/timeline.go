package view

import (
	"fmt"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// mostEvents is how much of a node's history the page shows.
const mostEvents = 30

// Timeline is the latest part of what `history NODE` lists.
type Timeline struct {
	// Events are newest first.
	Events []Event `json:"events,omitempty"`
	// Notes say what is missing.
	Notes   []string `json:"notes,omitempty"`
	Command string   `json:"command,omitempty"`
}

// Event is an entry of the history.
type Event struct {
	model.HistoryEntry
	// Gained are the revisions that the component's entry before it lacks, and Lost the configs that only that one has.
	Gained []model.RecordedRevision `json:"gained,omitempty"`
	Lost   []string                 `json:"lost,omitempty"`
}

// timeline takes nil while the history is being read.
func (w *World) timeline(history *live.History) Timeline {
	switch {
	case history == nil:
		return Timeline{Notes: []string{"Reading the history…"}}
	case history.Err != nil:
		return Timeline{Notes: []string{"The history cannot be read: " + history.Err.Error()}}
	case len(history.Entries) == 0:
		return Timeline{Notes: append([]string{"No agent has reported a result yet."}, history.Damage...)}
	}
	t := Timeline{Notes: slices.Clone(history.Damage), Command: w.session.command("nodeconfig", "history", history.Node)}
	before := map[string][]model.RecordedRevision{}
	for _, entry := range history.Entries {
		event := Event{HistoryEntry: entry}
		var now []model.RecordedRevision
		if config := entry.Config; config != nil && !config.Absent {
			now = config.Revisions
		}
		for _, revision := range now {
			if !slices.ContainsFunc(before[entry.Component], func(r model.RecordedRevision) bool { return r.Name == revision.Name }) {
				event.Gained = append(event.Gained, revision)
			}
		}
		for _, revision := range before[entry.Component] {
			if len(now) > 0 && !slices.ContainsFunc(now, func(r model.RecordedRevision) bool { return r.ConfigName == revision.ConfigName }) {
				event.Lost = append(event.Lost, revision.ConfigName)
			}
		}
		before[entry.Component], t.Events = now, append(t.Events, event)
	}
	slices.Reverse(t.Events)
	if more := len(t.Events) - mostEvents; more > 0 {
		t.Events, t.Notes = t.Events[:mostEvents], append(t.Notes, fmt.Sprintf("The command also lists %s.", terminal.Count(more, "earlier result")))
	}
	if history.PrunedBefore != nil {
		t.Notes = append(t.Notes, fmt.Sprintf("What ended before %s has been pruned.", model.Timestamp(history.PrunedBefore.Time)))
	}
	return t
}
