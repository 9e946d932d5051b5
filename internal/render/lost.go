package render

import (
	"maps"
	"sync"
)

// LostPath returns a path that the merge of before has, the merge of after lacks
// and the merge of intended has: the node would lose it during the rollout,
// although the final configs keep it. A path is a key of a map, an item of a keyed
// list or a secret; defaults do not count. Each list holds only sources that select node.
//
// The merges ignore errors. They include the paths of all conflicting configs,
// and the readable part of an invalid source.
func LostPath(before, after, intended []*Source, node *Node) (path string, lost bool) {
	earlier, s := mergeLeniently(before, node)
	later, _ := mergeLeniently(after, node)
	// Most changes remove no path, and do not need the third merge.
	wanted := sync.OnceValue(func() *value {
		v, _ := mergeLeniently(intended, node)
		return v
	})
	if path, lost := findLost(earlier, later, wanted, s, nil); lost {
		return path, true
	}
	return lostSecret(before, after, intended)
}

func mergeLeniently(sources []*Source, node *Node) (*value, *schema) {
	in := inputs{sources: sortSources(sources), values: make([][]*value, len(sources))}
	vars := &variables{node: node}
	for i, source := range in.sources {
		ev := newEvaluator(vars)
		evaluable := source.compileExpressions()
		for _, e := range source.expressions {
			v := emptyMap
			if evaluable {
				if result, err := ev.evaluate(e); err == nil {
					v = result
				}
			}
			in.values[i] = append(in.values[i], v)
		}
	}
	var s *schema
	if owner, _ := chooseSchema(in.sources); owner != nil {
		s = owner.schema()
	}
	var m merger
	return m.mergeRoot(in.layers(&m), s), s
}

// findLost searches below a path that exists both before and after. All three
// values are read with the earlier schema, which identifies the items to keep.
func findLost(earlier, later *value, wanted func() *value, s *schema, at path) (string, bool) {
	if earlier.text == later.text || earlier.kind == listKind && !s.isKeyed() {
		return "", false
	}
	inLater := s.finder(earlier.kind, later)
	inWanted := sync.OnceValue(func() func(string) *value { return s.finder(earlier.kind, wanted()) })
	for segment, child := range s.children(earlier) {
		wantedChild := func() *value { return inWanted()(segment) }
		if kept := inLater(segment); kept != nil {
			if pointer, lost := findLost(child, kept, wantedChild, s.child(segment), append(at, segment)); lost {
				return pointer, true
			}
		} else if wantedChild() != nil {
			return truncate(append(at, segment).String(), maxPathBytes), true
		}
	}
	return "", false
}

// finder returns a function that looks up v's children by path segment. It finds
// none unless v is of kind k.
func (s *schema) finder(k kind, v *value) func(segment string) *value {
	if k == mapKind {
		return v.get
	}
	items := map[string]*value{}
	if v != nil && v.kind == k {
		maps.Insert(items, s.children(v))
	}
	return func(segment string) *value { return items[segment] }
}
