package maintenance

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

const raceBudget = 2

// race has several leaders whose writes land long after their reads, beside a rollout
// that takes slots back, agents, and nodes that go down.
type race struct {
	*rand.Rand
	in     Input
	served map[statev1alpha1.NodeID]statev1alpha1.ReleasedPermit
	// The versions are the preconditions of the ledger and of the release.
	ledgerVersion, releaseVersion int
	// ignored names the precondition that is left out, to show that the checks notice.
	ignored    string
	inFlight   []func()
	violations []string
}

func (r *race) check(ok bool, what string) {
	if !ok {
		r.violations = append(r.violations, what)
	}
}

func (r *race) lookup(id statev1alpha1.NodeID) *Node {
	return r.in.Nodes[slices.IndexFunc(r.in.Nodes, func(n *Node) bool { return n.ID == id })]
}

func (r *race) decide() {
	next, version := Step(r.in).Ledger, r.ledgerVersion
	if equality.Semantic.DeepEqual(next, r.in.Ledger) {
		return
	}
	r.inFlight = append(r.inFlight, func() {
		if version == r.ledgerVersion || r.ignored == "ledger" {
			r.in.Ledger = next
			r.ledgerVersion++
		}
	})
}

func (r *race) answer() {
	next, version := Answer("host", r.served, &r.in.Ledger, r.lookup), r.releaseVersion
	if maps.Equal(next, r.served) {
		return
	}
	r.inFlight = append(r.inFlight, func() {
		if version != r.releaseVersion && r.ignored != "release" {
			return
		}
		r.served = next
		r.releaseVersion++
		for _, node := range r.in.Nodes {
			node.Components[0].Permit = nil
			if entry, ok := next[node.ID]; ok {
				node.Components[0].Permit = &entry
			}
		}
	})
}

func (r *race) land() {
	if len(r.inFlight) > 0 {
		i := r.IntN(len(r.inFlight))
		r.inFlight[i]()
		r.inFlight = slices.Delete(r.inFlight, i, i+1)
	}
}

func (r *race) permitOf(node *Node) statev1alpha1.NodePermit {
	for _, permit := range r.in.Ledger.Permits {
		if permit.Node == node.ID {
			return permit
		}
	}
	return statev1alpha1.NodePermit{}
}

// usable reports whether the node is served a permit that its agent has not finished with.
func (r *race) usable(node *Node) bool {
	entry, ok := r.served[node.ID]
	return ok && !entry.Declined && !node.echoes("host", entry.ID)
}

func (r *race) drain(node *Node) {
	node.Marks = Marks{}
	if permit := r.permitOf(node); permit.ID != "" && permit.Phase != statev1alpha1.PermitSoaking {
		node.Marks, r.in.Drains[permit.ID] = Marks{Cordoned: true, PermitID: permit.ID}, Drain{}
	}
}

// apply is the agent, and the rollout that then closes the slot.
func (r *race) apply(node *Node) {
	switch report := &node.Reports[0]; {
	case r.usable(node):
		report.Needs, report.AppliedHash, report.ObservedPermitID = nil, "new", r.served[node.ID].ID
	case report.Needs == nil && node.Components[0].AttemptID != "":
		node.Components[0].AttemptID = ""
		r.releaseVersion++
	}
}

func (r *race) setSlot(node *Node, hash string) {
	if node.Reports[0].Needs != nil && !r.usable(node) && node.Components[0].Hash != hash {
		node.Components[0].Hash = hash
		r.releaseVersion++
	}
}

func runRace(t *testing.T, seed uint64, ignored string) []string {
	r := &race{Rand: rand.New(rand.NewPCG(seed, 0)), ignored: ignored}
	r.in = Input{Policies: policies(t, "maxUnavailable: 2, drainTimeoutSeconds: 60"), Nodes: fleet(5), Drains: map[string]Drain{}, Now: tuesday}
	for turn := 0; turn < 3000 && len(r.violations) == 0; turn++ {
		node, calm := r.in.Nodes[r.IntN(len(r.in.Nodes))], turn > 500
		r.in.Now = r.in.Now.Add(time.Second)
		switch r.IntN(12) {
		case 0, 1:
			r.decide()
		case 2:
			r.answer()
		case 3, 4, 5:
			r.land()
		case 6, 7:
			r.drain(node)
		case 8:
			r.apply(node)
		case 9:
			node.Ready = calm || r.IntN(4) > 0
		default:
			if calm || r.IntN(2) == 0 {
				r.setSlot(node, "new")
			} else {
				r.setSlot(node, "old")
			}
		}
		r.check(len(r.in.Ledger.Permits) <= raceBudget, "too many permits")
		for _, node := range r.in.Nodes {
			if r.usable(node) {
				r.check(r.permitOf(node).ID == r.served[node.ID].ID, "a served permit is not counted")
				r.check(node.Cordoned, "a node with a served permit is not cordoned")
				r.check(node.Components[0].Hash == "new", "a permit is served without its slot")
			}
		}
	}
	for _, node := range r.in.Nodes {
		r.check(node.Reports[0].AppliedHash == "new" && !node.Cordoned, "a node has not finished")
	}
	r.check(len(r.in.Ledger.Permits)+len(r.served) == 0, "a permit is left over")
	return r.violations
}

func TestProtocolHoldsWithLateWritesOfSeveralLeaders(t *testing.T) {
	for seed := range uint64(100) {
		require.Empty(t, runRace(t, seed, ""), "seed %d", seed)
	}
}

func TestProtocolNeedsBothPreconditions(t *testing.T) {
	for ignored, want := range map[string]string{"ledger": "a served permit is not counted", "release": "a permit is served without its slot"} {
		found := false
		for seed := uint64(0); seed < 500 && !found; seed++ {
			found = slices.Contains(runRace(t, seed, ignored), want)
		}
		assert.True(t, found, "without the precondition of the %s, no run showed that %s", ignored, want)
	}
}
