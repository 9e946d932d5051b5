package view

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// Revision is a line of `rollout history`.
type Revision struct {
	Number int64  `json:"number"`
	Name   string `json:"name"`
	// Time is when it last became the current spec.
	Time  metav1.Time `json:"time"`
	Cause string      `json:"cause,omitempty"`
	Tags  []string    `json:"tags,omitempty"`
}

// Change is a revision with its diff.
type Change struct {
	Revision
	Current bool `json:"current,omitempty"`
	// Against is the number of the revision that it replaced. If it is 0, the diff adds the whole spec.
	Against int64  `json:"against,omitempty"`
	Diff    string `json:"diff"`
}

func (w *World) history(config model.Config) *model.History {
	var own []statev1alpha1.ConfigRevision
	for i := range w.state.Revisions {
		if revision := &w.state.Revisions[i]; revision.Labels[statev1alpha1.ConfigLabel] == config.Name {
			own = append(own, *revision)
		}
	}
	return model.HistoryOf(config.ClusterConfig, own, w.release(config.Spec.Component))
}

func revisionOf(r *model.Revision) Revision {
	revision := Revision{Number: r.Number, Name: r.Name, Time: r.Created, Cause: r.ChangeCause}
	if at := r.Edits.Latest().Time; !at.IsZero() {
		revision.Time = at
	}
	if r.Current {
		revision.Tags = append(revision.Tags, "current")
	}
	if r.Stable {
		revision.Tags = append(revision.Tags, "stable")
	}
	if r.Rotated {
		revision.Tags = append(revision.Tags, "secrets rotated")
	}
	return revision
}

func revisionsOf(history *model.History) (revisions []Revision) {
	for i := range slices.Backward(history.Revisions) {
		revisions = append(revisions, revisionOf(&history.Revisions[i]))
	}
	return revisions
}

// changeOf returns the change of the revision with that number or name.
func changeOf(history *model.History, id string) (*Change, error) {
	r, err := history.Find(id)
	if err != nil {
		return nil, err
	}
	if err := history.AddDiffs(); err != nil {
		return nil, err
	}
	change := &Change{Revision: revisionOf(r), Current: r.Current, Diff: r.Diff.Unified}
	if from, err := history.Find(r.Diff.From); err == nil {
		change.Against = from.Number
	}
	return change, nil
}
