package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// NodeHistory is what the Nodes of one name have run.
type NodeHistory struct {
	Node string `json:"node"`
	// Exists is false if there is no such Node now.
	Exists bool `json:"exists"`
	// PrunedBefore is set once history has expired. Entries that ended before it are gone.
	PrunedBefore *metav1.Time `json:"prunedBefore,omitempty"`
	// Damage names the HistoryRecords that are missing or cannot be decoded.
	Damage []string `json:"damage,omitempty"`
	// Entries are oldest first. Those of one component follow each other without a break.
	Entries []HistoryEntry `json:"entries"`
}

// HistoryResult says what a HistoryEntry is about.
type HistoryResult string

// The results of a HistoryEntry.
const (
	HistoryApplied = HistoryResult(history.Applied)
	HistoryFailed  = HistoryResult(history.Failed)
	// HistoryRemoved means that the agent removed the component.
	HistoryRemoved HistoryResult = "Removed"
	// HistoryUnreported means that the agent's report was removed.
	HistoryUnreported  = HistoryResult(history.Unreported)
	HistoryNodeDeleted = HistoryResult(history.NodeDeleted)
	// HistoryGap means that changes in this time may not have been recorded.
	HistoryGap HistoryResult = "Gap"
)

// HistoryEntry is a time in which one component of the node had one state.
type HistoryEntry struct {
	Component string      `json:"component"`
	From      metav1.Time `json:"from"`
	// Until is exclusive. It is nil for the latest entry.
	Until  *metav1.Time  `json:"until,omitempty"`
	Result HistoryResult `json:"result"`
	Reason string        `json:"reason,omitempty"`
	// NodeUID is the start of the Node's UID.
	NodeUID string `json:"nodeUID,omitempty"`
	// Config is what the result is about, and Running is what the node ran. They differ
	// after a local restore. Running is nil if the agent named none.
	Config  *RecordedConfig `json:"config,omitempty"`
	Running *RecordedConfig `json:"running,omitempty"`
	// Recorded is false for a gap, and for an entry that so far is only in the node's report.
	Recorded bool `json:"recorded"`
}

// RecordedConfig identifies one component's config on one node.
type RecordedConfig struct {
	Hash string `json:"hash"`
	// Absent is true for the hash of no config.
	Absent bool `json:"absent,omitempty"`
	// Revisions are lowest priority first. Unless Absent is true, none means that they are not known.
	Revisions []RecordedRevision `json:"revisions,omitempty"`
}

// RecordedRevision is a revision that a node ran.
type RecordedRevision struct {
	Name       string `json:"name"`
	ConfigName string `json:"configName"`
	// ChangeCause is the one that the revision had at the time.
	ChangeCause string `json:"changeCause,omitempty"`
	// Gone is true if the ConfigRevision does not exist.
	Gone bool `json:"gone,omitempty"`
}

func unixTime(seconds int64) *metav1.Time {
	if seconds == 0 {
		return nil
	}
	return &metav1.Time{Time: time.Unix(seconds, 0).UTC()}
}

// RevisionsIn returns the revisions that a timeline names, sorted.
func RevisionsIn(timeline history.Timeline) []string {
	names := sets.New[string]()
	for _, periods := range timeline.Components {
		for _, period := range periods {
			if c := period.Change; c != nil {
				names.Insert(c.Revisions...).Insert(c.RunningRevisions...)
			}
		}
	}
	return sets.List(names)
}

// NodeHistoryOf takes the edits of each revision in the timeline that still exists.
func NodeHistoryOf(node string, exists bool, timeline history.Timeline, edits map[string]history.Edits) *NodeHistory {
	h := &NodeHistory{Node: node, Exists: exists, PrunedBefore: unixTime(timeline.PrunedBefore), Damage: timeline.Damage, Entries: []HistoryEntry{}}
	for _, component := range slices.Sorted(maps.Keys(timeline.Components)) {
		for _, period := range timeline.Components[component] {
			entry := HistoryEntry{
				Component: component, From: metav1.NewTime(time.Unix(period.From, 0).UTC()), Until: unixTime(period.Until),
				Result: HistoryGap, Recorded: period.Recorded,
			}
			if c := period.Change; c != nil {
				entry.Result, entry.Reason, entry.NodeUID = HistoryResult(c.Result), c.Reason, c.UID
				entry.Config, entry.Running = recordedConfig(c.Hash, c.Revisions, edits, c.Since), recordedConfig(c.Running, c.RunningRevisions, edits, c.Since)
				if c.Result == history.Applied && c.Hash == render.AbsentHash {
					entry.Result = HistoryRemoved
				}
			}
			h.Entries = append(h.Entries, entry)
		}
	}
	slices.SortStableFunc(h.Entries, func(a, b HistoryEntry) int { return cmp.Compare(a.From.Unix(), b.From.Unix()) })
	return h
}

func recordedConfig(hash string, revisions []string, edits map[string]history.Edits, at int64) *RecordedConfig {
	if hash == "" {
		return nil
	}
	config := &RecordedConfig{Hash: hash, Absent: hash == render.AbsentHash}
	for _, name := range revisions {
		own, exists := edits[name]
		config.Revisions = append(config.Revisions, RecordedRevision{
			Name: name, ConfigName: name[:max(0, strings.LastIndex(name, "-"))], ChangeCause: own.At(at).ChangeCause, Gone: !exists,
		})
	}
	return config
}

// Components returns the components that have entries, sorted.
func (h *NodeHistory) Components() []string {
	names := sets.New[string]()
	for _, entry := range h.Entries {
		names.Insert(entry.Component)
	}
	return sets.List(names)
}

// EntryAt returns the component's entry for a time, or nil if its first is later.
func (h *NodeHistory) EntryAt(component string, at time.Time) *HistoryEntry {
	for i, entry := range slices.Backward(h.Entries) {
		if entry.Component == component && !entry.From.After(at) {
			return &h.Entries[i]
		}
	}
	return nil
}
