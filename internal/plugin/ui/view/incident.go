package view

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// Incident is the latest failure of a component on a node, with the change behind it.
type Incident struct {
	Component string `json:"component"`
	// Over is true if the agent does not report the failure now, as after a rollback.
	Over  bool         `json:"over,omitempty"`
	Error string       `json:"error"`
	Time  *metav1.Time `json:"time,omitempty"`
	// Certain is true if the node failed in the rollout of the suspects. Otherwise the
	// one suspect is only the latest change to the node.
	Certain  bool      `json:"certain,omitempty"`
	Suspects []Suspect `json:"suspects,omitempty"`
}

// Suspect is a change to one config.
type Suspect struct {
	Config string  `json:"config"`
	Change *Change `json:"change,omitempty"`
	Undo   *Action `json:"undo,omitempty"`
}

// incidents returns the failures that status lists for the snapshot's node.
func (w *World) incidents(snapshot *model.Snapshot, explained []model.ExplainedComponent) (incidents []Incident) {
	node := snapshot.Nodes[0]
	// The NodeConfig is rebuilt, so that this works while nodeconfig-apiserver is down.
	object := nodeconfigv1alpha1.NodeConfig{ObjectMeta: metav1.ObjectMeta{Name: node.Facts.Name}}
	for _, c := range explained {
		object.Spec.Components = append(object.Spec.Components, c.Component)
		if c.Report != nil {
			object.Status.Components = append(object.Status.Components, *c.Report)
		}
	}
	for _, counts := range model.Summarize(snapshot, []nodeconfigv1alpha1.NodeConfig{object}).Components {
		i := slices.IndexFunc(counts.Failures, func(f model.Failure) bool { return f.Node == object.Name })
		if i < 0 {
			continue
		}
		failure := counts.Failures[i]
		incident := Incident{Component: counts.Name, Over: counts.Failed == 0, Error: nodestate.FailureText(failure.Reason, failure.Message), Time: failure.Time}
		failed := model.FailedChanges(snapshot, node, counts.Name)
		for _, config := range slices.Sorted(maps.Keys(failed)) {
			incident.Certain, incident.Suspects = true, append(incident.Suspects, w.suspect(config, failed[config]))
		}
		if !incident.Certain {
			served, _ := snapshot.Served(&object, counts.Name)
			incident.Suspects = w.latestChange(served.Entry.Sources)
		}
		incidents = append(incidents, incident)
	}
	return incidents
}

func (w *World) suspect(name, revision string) Suspect {
	s := Suspect{Config: name}
	if config, found := w.snapshot.Configs[name]; found {
		history := w.history(config)
		s.Undo = w.undo(config, history)
		s.Change, _ = changeOf(history, revision) // A deletion has no revision.
	}
	return s
}

// latestChange returns the newest of the revisions, if any can be read.
func (w *World) latestChange(sources []nodeconfigv1alpha1.Source) (latest []Suspect) {
	for _, source := range sources {
		s := w.suspect(source.Name, source.Revision)
		if s.Change == nil || len(latest) > 0 && s.Change.Time.Before(&latest[0].Change.Time) {
			continue
		}
		if !s.Change.Current {
			s.Undo = nil // It would undo a later edit, which this node does not have.
		}
		latest = []Suspect{s}
	}
	return latest
}
