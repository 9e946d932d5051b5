package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"sigs.k8s.io/yaml"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// RevisionDiff is what a revision changed when it last became the current spec.
type RevisionDiff struct {
	// From is the revision that it replaced. It is empty if there was none, or if that is not known.
	From string `json:"from,omitempty"`
	// Whole is true if there is no such revision to compare with. The diff then adds the whole spec.
	Whole bool `json:"whole,omitempty"`
	// Unified is a unified diff of the two specs as YAML, without the file names.
	Unified string `json:"unified"`
}

// AddDiffs sets the Diff of every revision.
func (h *History) AddDiffs() error {
	lines := make([][]string, len(h.Revisions))
	for i, r := range h.Revisions {
		text, err := yaml.Marshal(struct {
			configv1alpha1.Content
			Pins render.Pins `json:"pins,omitempty"`
		}{r.Spec, r.Pins})
		if err != nil {
			return fmt.Errorf("revision %s: %w", r.Name, err)
		}
		lines[i] = slices.Collect(strings.Lines(string(text)))
	}
	for i := range h.Revisions {
		r := &h.Revisions[i]
		r.Diff = &RevisionDiff{From: r.Edits.Latest().From, Whole: true}
		// An older server did not note what a revision replaced.
		if r.Diff.From == "" && r.Edits.Latest().UID == "" && i > 0 && h.Revisions[i-1].Number == r.Number-1 {
			r.Diff.From = h.Revisions[i-1].Name
		}
		diff := difflib.UnifiedDiff{B: lines[i], Context: 3}
		if from := slices.IndexFunc(h.Revisions, func(other Revision) bool { return other.Name == r.Diff.From }); from >= 0 {
			diff.A, r.Diff.Whole = lines[from], false
		}
		var err error
		if r.Diff.Unified, err = difflib.GetUnifiedDiffString(diff); err != nil {
			return fmt.Errorf("revision %s: %w", r.Name, err)
		}
	}
	return nil
}
