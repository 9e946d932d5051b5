package view

import (
	"fmt"
	"strings"
	"time"

	"nodeconfig.dev/nodeconfig/internal/plugin/ui/live"
)

// Page is the data of one view. Unless it is loading, it has one of the last five fields.
type Page struct {
	Cluster string `json:"cluster,omitempty"`
	// Loading is true until enough has been read to show anything.
	Loading bool    `json:"loading,omitempty"`
	Outage  *Outage `json:"outage,omitempty"`
	// Notes say what the view leaves out.
	Notes []string `json:"notes,omitempty"`

	Fleet    *Fleet    `json:"fleet,omitempty"`
	Rollouts []Summary `json:"rollouts,omitempty"`
	Rollout  *Rollout  `json:"rollout,omitempty"`
	Node     *Node     `json:"node,omitempty"`
	Advice   *Advice   `json:"advice,omitempty"`
}

// Outage says that the data is not current.
type Outage struct {
	Title   string    `json:"title"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

// Advice stands in for something that is not there, and says what to do next.
type Advice struct {
	Title   string `json:"title"`
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

// page returns what all views have. It reports false if there is nothing to add to that.
func (w *World) page() (*Page, bool) {
	page := &Page{Cluster: w.session.Cluster, Outage: w.outage(), Loading: w.loading()}
	if page.Loading {
		return page, false
	}
	if w.access(live.Configs) == live.NotInstalled && len(w.state.Served) == 0 {
		page.Advice = &Advice{
			Title:   "nodeconfig is not installed in this cluster",
			Text:    "Check that this is the right context, or install nodeconfig as docs/install.md describes. This page then fills in by itself. To check an install:",
			Command: w.session.command("nodeconfig", "doctor"),
		}
		return page, false
	}
	page.Notes = w.notes()
	return page, true
}

// loading waits for every resource that has not failed, because a part of them would look like a cluster with less in it.
func (w *World) loading() bool {
	anyRead := false
	for _, status := range w.state.Status {
		if status.Access == live.Unread && status.Outage == nil {
			return true
		}
		anyRead = anyRead || status.Access != live.Unread
	}
	return !anyRead
}

func (w *World) outage() *Outage {
	if o := w.state.Unreachable; o != nil {
		return &Outage{"The connection to the cluster is lost.", o.Err.Error(), o.Since}
	}
	var failing []string
	var first *live.Outage
	for _, resource := range live.Resources {
		if o := w.state.Status[resource].Outage; o != nil {
			failing = append(failing, string(resource))
			if first == nil {
				first = o
			}
		}
	}
	switch len(failing) {
	case 0:
		return nil
	case len(live.Resources):
		return &Outage{"The connection to the cluster is lost.", first.Err.Error(), first.Since}
	}
	title := "The cluster does not answer for " + strings.Join(failing, ", ") + "."
	if failing[0] == string(live.NodeConfigs) && len(failing) == 1 {
		title = "nodeconfig-apiserver does not answer, so the states of nodes are not current."
	}
	return &Outage{title, first.Err.Error(), first.Since}
}

func (w *World) notes() []string {
	by := map[live.Access][]string{}
	for _, resource := range live.Resources {
		by[w.access(resource)] = append(by[w.access(resource)], string(resource))
	}
	var limits, notes []string
	if some := by[live.Some]; len(some) > 0 {
		limits = append(limits, "only some "+strings.Join(some, ", "))
	}
	if none := by[live.Forbidden]; len(none) > 0 {
		limits = append(limits, "no "+strings.Join(none, ", "))
	}
	if len(limits) > 0 {
		notes = append(notes, fmt.Sprintf("You may read %s. What depends on the rest is left out; the ClusterRole nodeconfig-auditor allows all of it.",
			strings.Join(limits, ", and ")))
	}
	if missing := by[live.NotInstalled]; len(missing) > 0 {
		notes = append(notes, fmt.Sprintf("The cluster has no %s. kubectl nodeconfig doctor checks the install.", strings.Join(missing, ", ")))
	}
	if !w.hasReleases && len(w.state.Served) > 0 {
		notes = append(notes, "Without the release state, a node that a rollout has yet to reach shows as in step.")
	}
	for i, object := range w.snapshot.Undecodable {
		if i == mostNamed {
			return append(notes, fmt.Sprintf("%d more objects cannot be decoded.", len(w.snapshot.Undecodable)-i))
		}
		notes = append(notes, object.Error())
	}
	return notes
}

// absent explains why an object is not shown. It says that there is none only if that is known.
func (w *World) absent(kind, name string, resource live.Resource) *Advice {
	if w.access(resource) != live.All || w.outage() != nil {
		return &Advice{Title: fmt.Sprintf("The %s %s cannot be shown", kind, name), Text: "It is not among those that could be read."}
	}
	return &Advice{Title: fmt.Sprintf("There is no %s %s", kind, name), Text: "It may have been deleted, or the link may be for another cluster."}
}

// noConfigs returns nil if there is a config.
func (w *World) noConfigs() *Advice {
	switch {
	case len(w.snapshot.Configs) > 0:
		return nil
	case w.access(live.Configs) != live.All || w.outage() != nil:
		return &Advice{Title: "No rollout can be shown", Text: "No ClusterConfig could be read."}
	}
	return &Advice{
		Title:   "There is no ClusterConfig yet",
		Text:    "Nothing is configured on any node. Start the agents, then apply a config, such as this example from nodeconfig's repository:",
		Command: w.session.command("apply", "-f", "artifacts/examples/quickstart/configs.yaml"),
	}
}
