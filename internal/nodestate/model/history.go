package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// History is the revisions that are kept of a config.
type History struct {
	Name string `json:"name"`
	// Revisions are oldest first.
	Revisions []Revision `json:"revisions"`
}

// Revision is one spec of a config.
type Revision struct {
	Number  int64       `json:"number"`
	Name    string      `json:"name"`
	Created metav1.Time `json:"created"`
	// Current marks the current spec, Stable the last revision that finished rolling
	// out, and Previous the one that was stable before that.
	Current  bool                   `json:"present,omitempty"`
	Stable   bool                   `json:"stable,omitempty"`
	Previous bool                   `json:"previous,omitempty"`
	Spec     configv1alpha1.Content `json:"spec"`
	// Pins has the ID of each secret's value. Rotated marks a revision that differs
	// from the one before it only in those.
	Pins    render.Pins `json:"pins,omitempty"`
	Rotated bool        `json:"rotated,omitempty"`
	// ChangeCause is that of the latest of Edits, which made the revision the current spec.
	ChangeCause string        `json:"changeCause,omitempty"`
	Edits       history.Edits `json:"edits,omitempty"`
	// Diff is nil until History.AddDiffs.
	Diff *RevisionDiff `json:"diff,omitempty"`
	// SameSpec is true if it differs from the current spec at most in its pins.
	SameSpec bool `json:"-"`
}

// HistoryOf returns a config's history from its revisions and the release of its
// component, which is nil if there is none. It skips undecodable objects.
func HistoryOf(config *configv1alpha1.ClusterConfig, revisions []statev1alpha1.ConfigRevision, release *statev1alpha1.ComponentRelease) *History {
	var released statev1alpha1.ComponentReleaseSpec
	if release != nil && decodeError(release) == nil {
		released = release.Spec
	}
	h := &History{Name: config.Name, Revisions: []Revision{}}
	for _, r := range revisions {
		// An earlier config of the same name may have left revisions of another component.
		if r.Spec.Component == config.Spec.Component && tolerant.DecodeError(&r) == nil {
			h.Revisions = append(h.Revisions, Revision{
				Number: r.Sequence, Name: r.Name, Created: r.CreationTimestamp, Spec: r.Spec.Content, Pins: r.Spec.Pins,
				ChangeCause: history.CauseOf(&r), Edits: history.EditsOf(&r),
				Stable: r.Name == released.Stable[config.Name], Previous: r.Name == released.Previous[config.Name],
			})
		}
	}
	slices.SortFunc(h.Revisions, func(a, b Revision) int { return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Name, b.Name)) })
	h.markSpecs(config)
	return h
}

// markSpecs compares the specs. Of several revisions with the current spec, the
// latest has the values that the server saw last.
func (h *History) markSpecs(config *configv1alpha1.ClusterConfig) {
	current, before := Compile(config).Source.Revision, ""
	var latest *Revision
	for i := range h.Revisions {
		r := &h.Revisions[i]
		spec := r.Name
		if len(r.Pins) > 0 {
			spec = render.RevisionName(h.Name, r.Spec)
		}
		r.SameSpec, r.Rotated = spec == current, spec == before
		if r.SameSpec {
			latest = r
		}
		before = spec
	}
	if latest != nil {
		latest.Current = true
	}
}

// ChangedSecrets returns the keys of Secrets, as SECRET/KEY, of which the revision
// has another value than the latest revision that names them.
func (h *History) ChangedSecrets(r *Revision) []string {
	latest := map[configv1alpha1.SecretReference]statev1alpha1.PinID{}
	for _, other := range h.Revisions {
		for name, id := range other.Pins {
			latest[other.Spec.Secrets[name]] = id
		}
	}
	changed := sets.New[string]()
	for name, id := range r.Pins {
		if reference := r.Spec.Secrets[name]; latest[reference] != id {
			changed.Insert(render.Secret{SecretReference: reference}.String())
		}
	}
	return sets.List(changed)
}

// Find returns the revision with that number or name.
func (h *History) Find(id string) (*Revision, error) {
	for i, r := range h.Revisions {
		if id == r.Name || id == strconv.FormatInt(r.Number, 10) || h.Name+"-"+id == r.Name {
			return &h.Revisions[i], nil
		}
	}
	return nil, fmt.Errorf("%s has no revision %q; kubectl nodeconfig rollout history %[1]s lists those that are kept", h.Name, id)
}

// LastGood returns the latest revision, other than the current spec, that
// finished rolling out. The one just before may have failed, or never been released.
func (h *History) LastGood() (*Revision, error) {
	for _, good := range []func(Revision) bool{func(r Revision) bool { return r.Stable }, func(r Revision) bool { return r.Previous }} {
		if i := slices.IndexFunc(h.Revisions, good); i >= 0 && !h.Revisions[i].Current {
			return &h.Revisions[i], nil
		}
	}
	return nil, fmt.Errorf("%s has no earlier revision that finished rolling out; choose one from its history with --to-revision, or delete the config", h.Name)
}
