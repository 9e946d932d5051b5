package view

import (
	"cmp"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/nodestate"
)

// Look decides the colour and the shape of a cell or a badge. It is a
// nodestate.State, a model.Position, or one of the constants below.
type Look string

const (
	// Unknown is a node whose NodeConfig has not been read.
	Unknown Look = "Unknown"
	// Drifted is no state of a cell, but is counted and filtered like one.
	Drifted Look = "Drifted"
)

// The looks of a rollout.
const (
	Complete    Look = "Complete"
	Progressing Look = "Progressing"
	Held        Look = "Held"
	Failed           = Look(nodestate.Failed)
)

const (
	lost    = Look(nodestate.Lost)
	blocked = Look(nodestate.Blocked)
	noAgent = Look(nodestate.NoAgent)
)

// troubles are the states that need attention, the most urgent first.
var troubles = []Look{Failed, lost, blocked}

// Cell is one node in a map.
type Cell struct {
	Name  string `json:"name"`
	State Look   `json:"state"`
	// Cause is set for a state that needs attention.
	Cause string `json:"cause,omitempty"`
	// Changing is true while the node holds a slot.
	Changing bool `json:"changing,omitempty"`
	Drifted  bool `json:"drifted,omitempty"`
	// Marked names a failure in a rollout that the state does not show, as after a rollback.
	Marked string `json:"marked,omitempty"`
}

// urgency is lowest for the cells that go first. Pending counts like InStep, so that cells stay in place during a rollout.
func (c *Cell) urgency() int {
	switch i := slices.Index(troubles, c.State); {
	case i >= 0:
		return i
	case c.Marked != "":
		return len(troubles)
	case c.Drifted:
		return len(troubles) + 1
	}
	return len(troubles) + 2
}

func sortCells(cells []Cell) {
	slices.SortFunc(cells, func(a, b Cell) int {
		return cmp.Or(cmp.Compare(a.urgency(), b.urgency()), compareNames(a.Name, b.Name))
	})
}

// compareNames puts rack-2 before rack-10.
func compareNames(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	for i := 0; i < len(a) && i < len(b); i++ {
		if m, n := digits(a[i:]), digits(b[i:]); m > 0 && n > 0 && m != n {
			return cmp.Compare(m, n)
		}
		if a[i] != b[i] {
			break
		}
	}
	return strings.Compare(a, b)
}

// brief shortens a message that thousands of cells may repeat.
func brief(text string) string {
	const most = 200
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
