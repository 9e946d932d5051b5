package render

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Explanation says where each part of a rendering came from.
type Explanation struct {
	// Result is what Render returns for the same arguments.
	Result *Result `json:"-"`
	// Entries has one entry for each leaf of the config, each deleted path and
	// each path in conflict, in the order of the config. A leaf is a scalar, an
	// empty map or list, a plain list, an atomic map or a member of a set. The
	// secrets follow, each under its SecretPath.
	//
	// If the component is Blocked, the entries show the merge without defaults.
	// There are none if an error came before the merge.
	Entries []Entry `json:"entries"`
}

// Entry explains one path.
type Entry struct {
	// Path is a JSON Pointer, in which an item of a keyed list appears as
	// [name=eth0] and a member of a set as [value].
	Path string `json:"path"`
	// Value is the final value. It is nil if the path is deleted or in conflict.
	Value json.RawMessage `json:"value,omitempty"`
	// Deleted is true if $delete keeps the path out of the config.
	Deleted bool `json:"deleted,omitempty"`
	// Conflict is true if the settings in SetBy disagree.
	Conflict bool `json:"conflict,omitempty"`
	// Default is true if the schema supplied the value. SetBy is then empty, or
	// holds the deletions after which the default applied.
	Default bool `json:"default,omitempty"`
	// SetBy are the settings that decided the path, by config name.
	SetBy []Setting `json:"setBy,omitempty"`
	// Overrode are the settings that lost, highest priority first.
	Overrode []Setting `json:"overrode,omitempty"`
}

// Setting is what one config says about a path.
type Setting struct {
	Config   string `json:"config"`
	Priority int32  `json:"priority"`
	// Path is set if the setting is about a map or list around the entry's path.
	Path string `json:"path,omitempty"`
	// Value is what the config says, with its expressions evaluated. It is nil
	// if Delete is true.
	Value  json.RawMessage `json:"value,omitempty"`
	Delete bool            `json:"delete,omitempty"`
	// Expression is the one that the value came from. If several lie within the
	// value, they are joined with "; ".
	Expression string `json:"expression,omitempty"`
}

// Explain renders as Render does, and reports which config decided each path.
func Explain(sources []*Source, node *Node) Explanation {
	in := evaluate(sources, node)
	t := &trace{decisions: map[string]decision{}, below: map[string][]string{}}
	r := in.render(nil, t)
	if r.config != nil {
		t.explain(r.config, r.schema, nil, ancestry{})
		t.entries = append(t.entries, explainSecrets(in.sources)...)
	}
	// A traced merge takes no shortcuts, so its Result has another Cost.
	return Explanation{Result: in.render(nil, nil).result, Entries: t.entries}
}

// decision is what the merger did at one path.
type decision struct {
	winners, losers []layer
	conflict        bool
}

// trace records the decisions of a merge, and turns them into entries.
type trace struct {
	decisions map[string]decision
	// below has the segments that were decided under each path.
	below   map[string][]string
	entries []Entry
}

// record does nothing on a nil trace.
func (t *trace) record(at path, d decision) {
	if t == nil {
		return
	}
	d.winners, d.losers = slices.Clone(d.winners), slices.Clone(d.losers)
	t.decisions[at.String()] = d
	if last := len(at) - 1; last >= 0 {
		parent := at[:last].String()
		t.below[parent] = append(t.below[parent], at[last])
	}
}

// ancestry is what a path inherits from those above it.
type ancestry struct {
	// expressions has, for each source, the expression that gave an enclosing value.
	expressions map[*Source]string
	overrode    []Setting
}

// explain adds the entries at and below a path, whose final value may be nil.
func (t *trace) explain(final *value, s *schema, at path, around ancestry) {
	pointer := at.String()
	d, decided := t.decisions[pointer]
	entry := Entry{Path: pointer, Conflict: d.conflict, SetBy: around.settings(d.winners)}
	lost := around.settings(d.losers)
	entry.Overrode = highestPriorityFirst(slices.Concat(lost, around.overrode))
	deleted := decided && !d.conflict && d.winners[0].value.deletes

	switch {
	case d.conflict:
	case final == nil:
		if !deleted {
			return
		}
		entry.Deleted = true
	case s.merges(final) && len(final.members)+len(t.below[pointer]) > 0 && !deleted:
		for i := range lost {
			lost[i].Path = pointer
		}
		t.explainChildren(final, s, at, around.within(d.winners, lost))
		if len(final.members) > 0 || len(at) == 0 {
			return
		}
		entry.Value = json.RawMessage(final.text)
	case len(at) == 0 && len(final.members) == 0:
		return
	default:
		entry.Value, entry.Default = json.RawMessage(final.text), !decided || deleted
	}
	t.entries = append(t.entries, entry)
}

func (t *trace) explainChildren(final *value, s *schema, at path, around ancestry) {
	children := map[string]*value{}
	var segments []string
	for segment, child := range s.children(final) {
		children[segment] = child
		segments = append(segments, segment)
	}
	for _, segment := range t.below[at.String()] {
		if children[segment] == nil {
			segments = append(segments, segment)
		}
	}
	if final.kind == mapKind {
		slices.Sort(segments)
	}
	for _, segment := range segments {
		first := len(t.entries)
		t.explain(children[segment], s.child(segment), append(at, segment), around)
		if s.isKeyed() {
			dropKeyOverrides(t.entries[first:], append(at, segment), s.keys)
		}
	}
}

// dropKeyOverrides removes the overridden settings of an item's key fields. Items
// merge because their keys are equal, so one key does not override another.
func dropKeyOverrides(entries []Entry, item path, keys []string) {
	for _, key := range keys {
		pointer := append(item, key).String()
		for i := range entries {
			if entries[i].Path == pointer {
				entries[i].Overrode = slices.DeleteFunc(entries[i].Overrode, func(s Setting) bool { return s.Path == "" })
			}
		}
	}
}

func (around ancestry) within(winners []layer, lost []Setting) ancestry {
	inner := ancestry{expressions: map[*Source]string{}, overrode: slices.Concat(lost, around.overrode)}
	maps.Copy(inner.expressions, around.expressions)
	for _, l := range winners {
		if l.value.expression != nil {
			inner.expressions[l.source] = l.value.expression.text
		}
	}
	return inner
}

func (around ancestry) settings(layers []layer) []Setting {
	var settings []Setting
	for _, l := range layers {
		setting := Setting{Config: l.source.Name, Priority: l.source.Priority, Delete: l.value.deletes, Expression: around.expressions[l.source]}
		if !setting.Delete {
			setting.Value = json.RawMessage(l.value.text)
		}
		if setting.Expression == "" {
			setting.Expression = strings.Join(appendExpressions(nil, l.value), "; ")
		}
		settings = append(settings, setting)
	}
	return settings
}

func appendExpressions(texts []string, v *value) []string {
	if v.expression != nil {
		return append(texts, v.expression.text)
	}
	if v.holds(holdsResult) {
		for _, m := range v.members {
			texts = appendExpressions(texts, m.value)
		}
	}
	return texts
}

func highestPriorityFirst(settings []Setting) []Setting {
	slices.SortStableFunc(settings, func(a, b Setting) int { return cmp.Compare(b.Priority, a.Priority) })
	return settings
}
