package hostpreview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"k8s.io/apimachinery/pkg/util/sets"
)

// contextLines surround each change in a unified diff.
const contextLines = 3

// Action is what happens to a resource in the config.
type Action string

// A node puts a removed resource back as it found it.
const (
	Added   Action = "added"
	Changed Action = "changed"
	Removed Action = "removed"
)

// Change is how one resource differs. Its JSON form is part of the output of diff.
type Change struct {
	// Resource is KIND:NAME, as in file:/etc/motd.
	Resource string `json:"resource"`
	Action   Action `json:"action"`
	// Fields are those that differ, besides a file's content. A removed resource has none.
	Fields []Field `json:"fields,omitempty"`
	// Diff is a unified diff of a file's content.
	Diff string `json:"diff,omitempty"`
}

// Field is a field of a resource. From and To are empty where it is not stated.
type Field struct {
	Name string `json:"name"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Compare returns the changes between two renderings that have no error, sorted by
// resource. Nil stands for no config.
func Compare(from, to *Rendering) (changes []Change) {
	before, after := from.resources(), to.resources()
	for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
		a, existed := before[name]
		b, exists := after[name]
		change := Change{Resource: name, Action: Changed, Diff: unified(a, b)}
		switch {
		case !existed:
			change.Action = Added
		case !exists:
			change.Action = Removed
		}
		if exists {
			change.Fields = compareFields(a.fields, b.fields)
		}
		if change.Action != Changed || change.Diff != "" || change.Fields != nil || a.id != b.id {
			changes = append(changes, change)
		}
	}
	return changes
}

func compareFields(from, to map[string]string) (fields []Field) {
	for name, value := range to {
		if from[name] != value {
			fields = append(fields, Field{Name: name, From: from[name], To: value})
		}
	}
	for name, value := range from {
		if _, kept := to[name]; !kept {
			fields = append(fields, Field{Name: name, From: value})
		}
	}
	slices.SortFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

// unified returns "" if the content is the same.
func unified(from, to resource) string {
	if from.content == to.content {
		return ""
	}
	name := func(side string, r resource) string {
		if r.path == "" {
			return "/dev/null"
		}
		return side + r.path
	}
	diff, err := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: lines(from.content), B: lines(to.content), FromFile: name("a", from), ToFile: name("b", to), Context: contextLines,
	})
	if err != nil {
		panic(fmt.Errorf("writing to memory has failed: %w", err))
	}
	return diff
}

// lines marks a last line that has no line break, as diff does.
func lines(content string) []string {
	all := slices.Collect(strings.Lines(content))
	if content != "" && !strings.HasSuffix(content, "\n") {
		all[len(all)-1] += "\n\\ No newline at end of file\n"
	}
	return all
}
