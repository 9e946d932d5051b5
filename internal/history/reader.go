package history

import (
	"fmt"
	"maps"
	"slices"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// Period is a time in which one component of a node had one state, or a gap.
type Period struct {
	// From is inclusive. Until is exclusive, and 0 if the period goes on.
	From, Until int64
	// Change is nil for a gap, in which the state is not known.
	Change *Change
	// Recorded is false for a change that so far is only in the node's report.
	Recorded bool
}

// Timeline is the history of the Nodes of one name.
type Timeline struct {
	// Components has periods that follow each other without a break, oldest first.
	Components map[string][]Period
	// PrunedBefore is 0 if nothing has expired. Otherwise the states that ended before it are gone.
	PrunedBefore int64
	// Damage names the records that are missing or cannot be decoded.
	Damage []string
}

// Reader makes a Timeline. It keeps only the changes of its own node.
type Reader struct {
	ledger
	node    string
	changes map[string][]numbered
	damage  []damage
}

// numbered is a change and its record, which is 0 if it is in none.
type numbered struct {
	*Change
	record int64
}

// damage is the records from first to last.
type damage struct {
	first, last int64
	problem     string
}

// NewReader returns a Reader for the Nodes of one name.
func NewReader(node string) *Reader {
	return &Reader{ledger: newLedger(), node: node, changes: map[string][]numbered{}}
}

// Load takes the stored records in order.
func (r *Reader) Load(record *statev1alpha1.HistoryRecord) {
	number := numberOf(record)
	if number > r.newest+1 {
		r.damage = append(r.damage, damage{r.newest + 1, number - 1, "missing"})
	}
	changes, err := Decode(record)
	if err != nil {
		r.damage = append(r.damage, damage{number, number, err.Error()})
	}
	r.advance(record, err == nil)
	for _, c := range changes {
		if c.Node == r.node {
			r.load(c)
			r.changes[c.Component] = append(r.changes[c.Component], numbered{c, number})
		}
	}
}

// Finish adds what has not been recorded yet. node is nil if it does not exist. It
// must have been read before the records, and no later than now.
func (r *Reader) Finish(node *Node, now int64) Timeline {
	unrecorded, _ := r.observe(r.node, node, now)
	for _, c := range unrecorded {
		r.changes[c.Component] = append(r.changes[c.Component], numbered{Change: c})
	}
	timeline := Timeline{Components: map[string][]Period{}}
	if r.horizon.Record > 0 {
		timeline.PrunedBefore = r.horizon.Time.Unix()
	}
	for component, changes := range r.changes {
		timeline.Components[component] = periodsOf(r.withoutExpired(changes))
	}
	maps.DeleteFunc(timeline.Components, func(_ string, periods []Period) bool { return len(periods) == 0 })
	for _, d := range r.damage {
		switch first := max(d.first, r.horizon.Record+1); {
		case first == d.last:
			timeline.Damage = append(timeline.Damage, fmt.Sprintf("HistoryRecord %s: %s", RecordName(first), d.problem))
		case first < d.last:
			timeline.Damage = append(timeline.Damage, fmt.Sprintf("HistoryRecords %s to %s: %s", RecordName(first), RecordName(d.last), d.problem))
		}
	}
	return timeline
}

// withoutExpired keeps, of the expired changes, only one that lasted until the horizon.
// Those that came between the others may be gone.
func (r *Reader) withoutExpired(changes []numbered) []numbered {
	live := slices.IndexFunc(changes, func(c numbered) bool { return c.record == 0 || c.record > r.horizon.Record })
	if live < 0 {
		live = len(changes)
	}
	if live > 0 && changes[live-1].Result != NodeDeleted {
		live--
	}
	return changes[live:]
}

func periodsOf(changes []numbered) []Period {
	var periods []Period
	add := func(p Period) {
		if len(periods) > 0 {
			before := &periods[len(periods)-1]
			p.From = max(p.From, before.From)
			before.Until = p.From
		}
		periods = append(periods, p)
	}
	for i, c := range changes {
		if i > 0 {
			switch before := changes[i-1]; {
			case before.Result == NodeDeleted:
				if c.Count > 1 || c.Serial > 1 { // the new Node's first states are missing
					add(Period{From: before.Since})
				}
			case c.Serial != before.Serial+1 || c.UID != before.UID: // a record is missing
				add(Period{From: before.Since})
			case c.GapFrom != 0:
				add(Period{From: c.GapFrom})
			}
		}
		add(Period{From: c.Since, Change: c.Change, Recorded: c.record != 0})
	}
	return periods
}
