package history

import (
	"cmp"
	"slices"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// recordOverhead is about what etcd stores for a record besides its changes.
const recordOverhead = 400

// summary is what a Recorder remembers of a record.
type summary struct {
	number, time, bytes int64
	revisions           []unique.Handle[string]
}

// StoredBytes returns what a record counts towards Limits.MaxBytes.
func StoredBytes(record *statev1alpha1.HistoryRecord) int64 {
	return int64(recordOverhead + len(record.Spec.Changes)*4/3)
}

func summarize(record *statev1alpha1.HistoryRecord, changes []*Change) summary {
	s := summary{number: numberOf(record), time: record.Spec.Time.Unix(), bytes: StoredBytes(record)}
	for name := range revisionsIn(changes) {
		s.revisions = append(s.revisions, unique.Make(name))
	}
	return s
}

func (r *Recorder) findRecord(number int64) (int, bool) {
	return slices.BinarySearchFunc(r.records, number, func(s summary, number int64) int { return cmp.Compare(s.number, number) })
}

// nextHorizon returns nil unless more records expire now. Pruning reads all expired
// records, so each limit has some slack. The newest record never expires.
func (r *Recorder) nextHorizon(now time.Time) *statev1alpha1.HistoryHorizon {
	first, _ := r.findRecord(r.horizon.Record + 1)
	live := r.records[first:]
	var bytes int64
	for _, s := range live {
		bytes += s.bytes
	}
	oldest := now.Add(-r.limits.Retention)
	budget := r.limits.MaxBytes
	if bytes > budget {
		budget -= budget / 10
	} else if live[0].time >= oldest.Add(-r.limits.Retention/100).Unix() {
		return nil
	}
	var horizon *statev1alpha1.HistoryHorizon
	for _, s := range live[:len(live)-1] {
		if s.time >= oldest.Unix() && bytes <= budget {
			break
		}
		bytes -= s.bytes
		horizon = &statev1alpha1.HistoryHorizon{Record: s.number, Time: metav1.Unix(s.time, 0)}
	}
	return horizon
}

// Replaced notes that a Pruner's remainder has been stored, or if that is nil, that
// the record has been deleted.
func (r *Recorder) Replaced(record, remainder *statev1alpha1.HistoryRecord) {
	switch i, found := r.findRecord(numberOf(record)); {
	case !found:
	case remainder == nil:
		r.records = slices.Delete(r.records, i, i+1)
	default:
		changes, _ := Decode(remainder) // a Pruner has encoded them
		r.records[i] = summarize(remainder, changes)
	}
}

type trackKey struct{ node, component string }

type position struct {
	record int64
	row    int
}

// Pruner decides what remains of the expired records: the last change of each node
// and component, because it says what the node ran at the horizon. It takes the
// records in order, twice, and keeps none of them.
type Pruner struct {
	horizon int64
	last    map[trackKey]position
	// lingering are the tracks of which an outdated change stays stored.
	lingering map[trackKey]bool
}

// NewPruner returns a Pruner for the records that have expired so far.
func (r *Recorder) NewPruner() *Pruner {
	return &Pruner{horizon: r.horizon.Record, last: map[trackKey]position{}, lingering: map[trackKey]bool{}}
}

// Expired reports whether the Pruner is concerned with the record.
func (p *Pruner) Expired(record *statev1alpha1.HistoryRecord) bool {
	return numberOf(record) <= p.horizon
}

// Survey is the first pass.
func (p *Pruner) Survey(record *statev1alpha1.HistoryRecord) {
	changes, _ := Decode(record) // one that is damaged has none
	for row, c := range changes {
		p.last[trackKey{c.Node, c.Component}] = position{numberOf(record), row}
	}
}

// Remainder is the second pass. It returns the record itself, a smaller copy, or nil
// to delete it. The caller must store each outcome before it goes on.
func (p *Pruner) Remainder(record *statev1alpha1.HistoryRecord) *statev1alpha1.HistoryRecord {
	changes, _ := Decode(record)
	var needed []*Change
	var outdated []trackKey
	for row, c := range changes {
		key := trackKey{c.Node, c.Component}
		switch {
		case p.last[key] != position{numberOf(record), row}:
			outdated = append(outdated, key)
		// Without its deletion, a lingering change would seem to last.
		case c.Result != NodeDeleted || p.lingering[key]:
			needed = append(needed, c)
		}
	}
	switch {
	case len(needed) == 0:
		return nil
	case 4*len(needed) > len(changes): // not worth a write yet
		for _, key := range outdated {
			p.lingering[key] = true
		}
		return record
	}
	remainder := record.DeepCopy()
	remainder.Spec.Changes, _ = encode(needed)
	return remainder
}
