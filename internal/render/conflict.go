package render

import (
	"cmp"
	"fmt"
	"slices"
)

// Conflict is a disagreement between two configs that no priority decides.
type Conflict struct {
	// A and B are the names of the configs. A sorts before B.
	A, B string
	// Path is a JSON Pointer, in which an item of a keyed list appears as
	// [name=eth0]. It is empty for two different schemas, and for two whole
	// configs that a schema makes atomic. For a secret it is SecretPath.
	Path string
}

// conflictSet keeps a bounded number of conflicts. It prefers the first of each
// pair of configs, so that one pair's many paths cannot hide another pair.
type conflictSet struct {
	pairs        map[[2]string]bool
	firsts, more []Conflict
}

func (c *conflictSet) full() bool { return len(c.firsts) >= maxConflicts }

// claim is what a config sets at one path. Two configs agree if their claims are equal.
type claim struct {
	deletes bool
	// container is set for a map or a list that is merged with others of its kind.
	container kind
	text      string
}

// rival is one of the configs that may conflict at a path.
type rival struct {
	name  string
	claim claim
}

// addAll adds each pair of rivals that disagree, in order, and returns the work
// that it took. That is linear in the number of rivals: pairs that agree are
// skipped, and of the others at most maxConflicts can be known already.
func (c *conflictSet) addAll(rivals []rival, pointer string) (work uint64) {
	// runEnd has, for each rival, the next one that disagrees with it.
	runEnd := make([]int, len(rivals))
	for i := len(rivals) - 1; i >= 0; i-- {
		runEnd[i] = i + 1
		if i+1 < len(rivals) && rivals[i].claim == rivals[i+1].claim {
			runEnd[i] = runEnd[i+1]
		}
	}
	for i := 0; i < len(rivals) && !c.full(); i++ {
		for j := runEnd[i]; j < len(rivals) && !c.full(); {
			work += mergeWork
			if rivals[j].claim == rivals[i].claim {
				j = runEnd[j]
				continue
			}
			c.add(rivals[i].name, rivals[j].name, pointer)
			j++
		}
	}
	return work + uint64(len(rivals))*memberWork
}

func (c *conflictSet) add(a, b, pointer string) {
	conflict := Conflict{A: min(a, b), B: max(a, b), Path: pointer}
	switch pair := [2]string{conflict.A, conflict.B}; {
	case c.full():
	case !c.pairs[pair]:
		if c.pairs == nil {
			c.pairs = map[[2]string]bool{}
		}
		c.pairs[pair] = true
		c.firsts = append(c.firsts, conflict)
	case len(c.more) < maxConflicts:
		c.more = append(c.more, conflict)
	}
}

func (c *conflictSet) sorted() []Conflict {
	all := slices.Concat(c.firsts, c.more[:min(len(c.more), maxConflicts-len(c.firsts))])
	slices.SortFunc(all, func(x, y Conflict) int {
		return cmp.Or(cmp.Compare(x.A, y.A), cmp.Compare(x.B, y.B), cmp.Compare(x.Path, y.Path))
	})
	return all
}

// describeConflicts describes the first conflict with problem, and counts the others.
func describeConflicts(conflicts []Conflict, problem string) *configError {
	problem = conflicts[0].A + " and " + conflicts[0].B + " " + problem
	switch others := len(conflicts) - 1; {
	case len(conflicts) == maxConflicts:
		problem += fmt.Sprintf(" (and at least %d more conflicts)", others)
	case others == 1:
		problem += " (and 1 more conflict)"
	case others > 1:
		problem += fmt.Sprintf(" (and %d more conflicts)", others)
	}
	return &configError{problem: problem}
}

// chooseSchema returns the highest-priority source with a schema, or nil, and the pairs
// of sources whose schemas differ.
func chooseSchema(sources []*Source) (*Source, []Conflict) {
	owners := slices.DeleteFunc(slices.Clone(sources), func(s *Source) bool { return s.schema() == nil })
	if len(owners) == 0 {
		return nil, nil
	}
	chosen := owners[len(owners)-1]
	if !slices.ContainsFunc(owners, func(s *Source) bool { return s.schema().id != chosen.schema().id }) {
		return chosen, nil
	}
	rivals := make([]rival, len(owners))
	for i, s := range owners {
		rivals[i] = rival{name: s.Name, claim: claim{text: s.schema().id}}
	}
	var conflicts conflictSet
	conflicts.addAll(rivals, "")
	return chosen, conflicts.sorted()
}
