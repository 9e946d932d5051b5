package history

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// Node is one node at one moment.
type Node struct {
	UID     types.UID
	Created int64
	// Report is nil before the first report.
	Report *statev1alpha1.NodeReportSpec
	// Served needs only the names, hashes and sources of the components that have a report.
	Served []nodeconfigv1alpha1.Component
}

// maxOffers is how many configs a node may be served before it reports on the first.
const maxOffers = 4

// offer is a config that a node has been served.
type offer struct {
	hash      string
	revisions []string
}

// track is one component of one node.
type track struct {
	// last is nil until the first result.
	last *Change
	// record is the number of the record that has last, or 0 while it is in none.
	record int64
	// watched is true once the node has been observed. Its deletion is then seen at once.
	watched bool
	// offers are the config that the node last reported on and the later ones, oldest first.
	offers []offer
}

// ledger has the latest change of every track, and finds the ones that follow.
type ledger struct {
	// nodes has the tracks by node and component.
	nodes map[string]map[string]*track
	// newest is the number of the last record, and lost that of the last one that is missing.
	newest, lost int64
	// complete is the time before which every change has been recorded.
	complete int64
	horizon  statev1alpha1.HistoryHorizon
}

func newLedger() ledger { return ledger{nodes: map[string]map[string]*track{}} }

// advance takes the next record, but not its changes.
func (l *ledger) advance(record *statev1alpha1.HistoryRecord, readable bool) {
	number := numberOf(record)
	if number > l.newest+1 {
		l.lost = number - 1
	}
	l.newest = max(l.newest, number)
	if !readable {
		l.lost = l.newest
		return
	}
	if !record.Spec.Partial {
		l.complete = record.Spec.Time.Unix()
	}
	if pruned := record.Spec.Pruned; pruned != nil {
		l.horizon = *pruned
	}
}

// load takes a change of the newest record.
func (l *ledger) load(c *Change) {
	if c.Result == NodeDeleted {
		l.forget(c.Node, c.Component)
	} else {
		*l.track(c.Node, c.Component) = track{last: c, record: l.newest}
	}
}

func (l *ledger) track(node, component string) *track {
	if l.nodes[node] == nil {
		l.nodes[node] = map[string]*track{}
	}
	if l.nodes[node][component] == nil {
		l.nodes[node][component] = &track{}
	}
	return l.nodes[node][component]
}

func (l *ledger) forget(node, component string) {
	delete(l.nodes[node], component)
	if len(l.nodes[node]) == 0 {
		delete(l.nodes, node)
	}
}

// lastedUntil returns a time until which the track's last state is known to have lasted.
func (l *ledger) lastedUntil(t *track) int64 {
	if t.record == 0 || l.lost > max(t.record, l.horizon.Record) {
		return t.last.Since
	}
	return max(t.last.Since, l.complete)
}

// observe returns the changes that bring the ledger up to date with a node, which is
// nil if it does not exist. perishable is true if a change that is in no record can
// no longer be derived from the node.
func (l *ledger) observe(name string, node *Node, now int64) (changes []*Change, perishable bool) {
	for _, component := range slices.Sorted(maps.Keys(l.nodes[name])) {
		t := l.nodes[name][component]
		switch {
		case t.last == nil:
			if node == nil || reportOf(node.Report, component) == nil {
				l.forget(name, component)
			}
		case node == nil:
			changes = append(changes, l.end(t, NodeDeleted, now))
			l.forget(name, component)
		case shortUID(node.UID) != t.last.UID:
			changes = append(changes, l.end(t, NodeDeleted, min(now, node.Created)))
			l.forget(name, component)
		case t.last.reported() && !stateOf(reportOf(node.Report, component)).reported():
			changes = append(changes, l.end(t, Unreported, now))
		default:
			t.watched = true
		}
	}
	perishable = len(changes) > 0
	if node == nil || node.Report == nil {
		return changes, perishable
	}
	for i := range node.Report.Components {
		report := &node.Report.Components[i]
		t := l.track(name, report.Name)
		t.watched = true
		t.addOffer(node.Served, report.Name)
		if c := l.follow(t, stateOf(report), changeLogOf(node.Report, report), now); c != nil {
			c.Node, c.Component, c.UID = name, report.Name, shortUID(node.UID)
			perishable = perishable || t.last != nil && t.record == 0
			t.resolve(c)
			t.last, t.record = c, 0
			changes = append(changes, c)
		}
		if t.last != nil && t.record == 0 && t.last.reported() {
			// The report may have reached this replica before the relabel that caused it.
			t.resolve(t.last)
			t.dropOffersBefore(t.last.Hash)
			perishable = perishable || len(t.offers) > 1 && t.offers[0].hash == t.last.Hash
		}
	}
	return changes, perishable
}

// end closes the track's state without a report.
func (l *ledger) end(t *track, result Result, at int64) *Change {
	last := t.last
	c := &Change{
		Node: last.Node, Component: last.Component, UID: last.UID, State: State{Result: result},
		Since: max(at, last.Since), Count: last.Count + 1, Serial: last.Serial + 1,
	}
	if !t.watched {
		c.GapFrom = min(l.lastedUntil(t), c.Since)
	}
	*t = track{last: c, watched: true}
	return c
}

// follow returns the change to a reported state, or nil if that is not new.
func (l *ledger) follow(t *track, state State, log changeLog, now int64) *Change {
	if !state.reported() {
		return nil
	}
	last, c := t.last, &Change{State: state, Since: log.starts[0], Count: log.count, Serial: 1}
	if last == nil {
		return c
	}
	c.Serial = last.Serial + 1
	steps := c.Count - last.Count
	switch {
	case !last.reported():
		if c.Count > 1 {
			c.GapFrom = last.Since
		}
	case c.Since < last.Since: // from a backup, or read before the record was
		return nil
	case c.Since == last.Since && steps <= 0:
		if state == last.State || c.Count > 0 && steps < 0 {
			return nil
		}
		// An older server gives no time for a change of the running hash alone.
		c.Since, c.GapFrom = max(now, last.Since), l.lastedUntil(t)
	case steps < 1 || steps >= int64(len(log.starts)) || log.starts[steps] != last.Since:
		c.GapFrom = l.lastedUntil(t)
	case steps > 1:
		c.GapFrom = log.starts[steps-1]
	}
	c.GapFrom = min(c.GapFrom, c.Since)
	return c
}

func (t *track) addOffer(served []nodeconfigv1alpha1.Component, component string) {
	i := slices.IndexFunc(served, func(c nodeconfigv1alpha1.Component) bool { return c.Name == component })
	if i < 0 {
		return
	}
	next := offer{hash: served[i].Hash + served[i].PendingHash}
	if next.hash == "" {
		return
	}
	for _, source := range served[i].Sources {
		next.revisions = append(next.revisions, source.Revision)
	}
	t.offers = append(slices.DeleteFunc(t.offers, func(o offer) bool { return o.hash == next.hash }), next)
	t.offers = t.offers[max(0, len(t.offers)-maxOffers):]
}

func (t *track) findOffer(hash string) int {
	return slices.IndexFunc(t.offers, func(o offer) bool { return o.hash == hash })
}

func (t *track) dropOffersBefore(hash string) { t.offers = t.offers[max(0, t.findOffer(hash)):] }

// resolve fills in the revisions that the change lacks. A config that the node has
// merely kept or restored has those with which it was applied.
func (t *track) resolve(c *Change) {
	offered := func(hash string) []string {
		if i := t.findOffer(hash); i >= 0 {
			return t.offers[i].revisions
		}
		return nil
	}
	recorded := func(hash string) []string {
		if t.last == nil {
			return nil
		}
		return t.last.revisionsOf(hash)
	}
	c.Revisions = firstKnown(c.Revisions, offered(c.Hash), recorded(c.Hash))
	if c.Running == c.Hash {
		c.RunningRevisions = c.Revisions
	} else {
		c.RunningRevisions = firstKnown(c.RunningRevisions, recorded(c.Running), offered(c.Running))
	}
}

func firstKnown(candidates ...[]string) []string {
	for _, revisions := range candidates {
		if revisions != nil {
			return revisions
		}
	}
	return nil
}
