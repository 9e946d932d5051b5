package history

import (
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// A record costs about as much as twenty changes, so changes wait for each other. That
// risks little, because a node's latest state is also in its report.
const (
	// quietTime after the last change, a batch is written, unless slots are open.
	quietTime = time.Second
	// PerishableTime is the longest wait of a change that a new leader could not derive.
	PerishableTime = 10 * time.Second
	// A batch with enoughChanges waits for batchTime at most, and any other for longestWait.
	enoughChanges = 50
	batchTime     = 10 * time.Minute
	longestWait   = time.Hour
	// A batch with maxChanges waits for fullBatchTime, because each write begins with a list of all nodes.
	fullBatchTime = 20 * time.Second

	maxChanges     = 500
	maxRecordBytes = 256 << 10
)

// Limits say how much history is kept.
type Limits struct {
	Retention time.Duration
	// MaxBytes limits the records that have not expired.
	MaxBytes int64
}

// Recorder makes the records of one leader. It is not safe for concurrent use.
type Recorder struct {
	ledger
	limits  Limits
	records []summary
	pending []*Change
	// firstAt and lastAt are when the oldest and the newest pending change were seen.
	// perishableAt is when one became perishable, or zero.
	firstAt, lastAt, perishableAt time.Time
}

// NewRecorder returns a Recorder that needs Load for each stored record, and then Resume.
func NewRecorder(limits Limits) *Recorder { return &Recorder{ledger: newLedger(), limits: limits} }

// Load takes the stored records in order. One that cannot be decoded counts as lost.
func (r *Recorder) Load(record *statev1alpha1.HistoryRecord) error {
	changes, err := Decode(record)
	r.advance(record, err == nil)
	for _, c := range changes {
		r.load(c)
	}
	r.records = append(r.records, summarize(record, changes))
	return err
}

// Resume notes the deletion of each recorded node that does not exist.
func (r *Recorder) Resume(exists func(node string) bool, now time.Time) {
	for _, name := range slices.Sorted(maps.Keys(r.nodes)) {
		if !exists(name) {
			r.Observe(name, nil, now)
		}
	}
}

// Observe takes every version of a node, in order, and nil for its deletion.
func (r *Recorder) Observe(name string, node *Node, now time.Time) {
	changes, perishable := r.observe(name, node, now.Unix())
	if len(changes) > 0 {
		if len(r.pending) == 0 {
			r.firstAt = now
		}
		r.pending, r.lastAt = append(r.pending, changes...), now
	}
	if perishable && r.perishableAt.IsZero() {
		r.perishableAt = now
	}
}

// Pending returns the number of changes that are in no record.
func (r *Recorder) Pending() int { return len(r.pending) }

// Perishable reports whether a new leader could not derive all pending changes.
func (r *Recorder) Perishable() bool { return !r.perishableAt.IsZero() }

// Due reports whether to write the pending changes. changing reports whether more
// nodes of a component are about to change.
func (r *Recorder) Due(now time.Time, changing func(component string) bool) bool {
	count, waited := len(r.pending), now.Sub(r.firstAt)
	switch {
	case count == 0:
		return false
	case count >= maxChanges && waited >= fullBatchTime, waited >= longestWait, count >= enoughChanges && waited >= batchTime:
		return true
	case r.Perishable() && now.Sub(r.perishableAt) >= PerishableTime:
		return true
	}
	return now.Sub(r.lastAt) >= quietTime && slices.ContainsFunc(r.pending, func(c *Change) bool { return !changing(c.Component) })
}

// Take turns all pending changes into records, which must be stored in order. If
// complete is true, everything that happened before now has been observed.
func (r *Recorder) Take(now time.Time, complete bool) []*statev1alpha1.HistoryRecord {
	var records []*statev1alpha1.HistoryRecord
	// Nodes with similar names tend to run the same config, so this order compresses better.
	slices.SortStableFunc(r.pending, func(a, b *Change) int { return strings.Compare(a.Node, b.Node) })
	// Batches of equal size leave no small remainder.
	batches := max(1, len(r.pending)/maxChanges)
	size := (len(r.pending) + batches - 1) / batches
	for len(r.pending) > 0 {
		changes, data := fit(r.pending[:min(size, len(r.pending))])
		r.pending = r.pending[len(changes):]
		record := &statev1alpha1.HistoryRecord{
			ObjectMeta: metav1.ObjectMeta{Name: RecordName(r.newest + 1)},
			Spec:       statev1alpha1.HistoryRecordSpec{Time: metav1.Unix(now.Unix(), 0), Partial: !complete || len(r.pending) > 0, Changes: data},
		}
		r.records = append(r.records, summarize(record, changes))
		if len(r.pending) == 0 {
			record.Spec.Pruned = r.nextHorizon(now)
		}
		r.advance(record, true)
		for _, c := range changes {
			if t := r.nodes[c.Node][c.Component]; t != nil && t.last == c {
				t.record = r.newest
			}
		}
		records = append(records, record)
	}
	r.pending, r.perishableAt = nil, time.Time{}
	return records
}

// fit encodes as many of the changes as one record holds.
func fit(changes []*Change) ([]*Change, []byte) {
	for {
		data, expanded := encode(changes)
		if len(changes) == 1 || len(data) <= maxRecordBytes && expanded <= maxTableBytes {
			return changes, data
		}
		changes = changes[:len(changes)/2]
	}
}

// Revisions returns the revisions that records name, or may be about to.
func (r *Recorder) Revisions() sets.Set[string] {
	names := revisionsIn(r.pending)
	for _, record := range r.records {
		for _, name := range record.revisions {
			names.Insert(name.Value())
		}
	}
	for _, tracks := range r.nodes {
		for _, t := range tracks {
			for _, o := range t.offers {
				names.Insert(o.revisions...)
			}
		}
	}
	return names
}

func revisionsIn(changes []*Change) sets.Set[string] {
	names := sets.New[string]()
	for _, c := range changes {
		names.Insert(c.Revisions...).Insert(c.RunningRevisions...)
	}
	return names
}
