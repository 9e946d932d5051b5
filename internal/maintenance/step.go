package maintenance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// Input is everything that a step depends on.
type Input struct {
	// Ledger is the zero value if none is stored.
	Ledger   statev1alpha1.PermitLedgerSpec
	Policies []*Policy
	Nodes    []*Node
	// Drains has the progress of each drain, by the permit's ID. A new leader starts without any.
	Drains map[string]Drain
	// Off says why the server cannot drain nodes. It is empty if it can.
	Off string
	// Gather is the least time that a drain takes, so that needs which arrive together share it.
	Gather time.Duration
	Now    time.Time
}

// Drain is the result of the latest look at the Pods of a cordoned node.
type Drain struct {
	// Blocker is nil once no Pod is left to evict.
	Blocker *statev1alpha1.DrainBlocker
}

// Outcome is the result of a step.
type Outcome struct {
	// Ledger must be stored before anything else in the Outcome is acted on.
	Ledger    statev1alpha1.PermitLedgerSpec
	Standings Standings
	Outlooks  Outlooks
	// Groups has one entry for each policy, by name, and a last one for the other nodes.
	Groups []*Group
	// Events are the steps that nodes take with this Ledger.
	Events []Event
	// WakeAt is when time alone changes the outcome. It is zero for never.
	WakeAt time.Time
}

// Event is a step in a node's maintenance.
type Event struct {
	Node    *Node
	Reason  EventReason
	Message string
}

// EventReason is the kind of an Event.
type EventReason string

// The kinds of Events.
const (
	EventDraining      EventReason = "Draining"
	EventDrained       EventReason = "Drained"
	EventDrainTimedOut EventReason = "DrainTimedOut"
	EventDrainCanceled EventReason = "DrainCanceled"
	EventNotBack       EventReason = "NodeNotBack"
	EventSoaking       EventReason = "Soaking"
	EventFinished      EventReason = "MaintenanceFinished"
)

// CheckFormat returns why this version cannot use the stored ledger, or nil.
func CheckFormat(spec *statev1alpha1.PermitLedgerSpec) error {
	if spec.FormatVersion > statev1alpha1.LedgerFormatVersion {
		return fmt.Errorf("spec.formatVersion: %d is from a newer nodeconfig, and this one knows up to %d, so upgrade it", spec.FormatVersion, statev1alpha1.LedgerFormatVersion)
	}
	return nil
}

// Step returns the ledger that should follow in.Ledger. Equal inputs give equal
// results, so a new leader carries on where the old one stopped.
func Step(in Input) Outcome {
	s := newStep(in)
	for _, node := range s.nodes {
		s.adopt(node)
		if node.permit != nil {
			s.advance(node)
		}
	}
	s.count()
	s.admit()
	return s.outcome()
}

// Describe is like Step, but leaves every permit as it is stored.
func Describe(in Input) Outcome {
	s := newStep(in)
	s.count()
	return s.outcome()
}

// step is the working state of one Step.
type step struct {
	Input
	nodes  []*nodeState // sorted by name
	groups []*Group
	off    *Wait
	held   int
	events []Event
	wakeAt time.Time
}

type nodeState struct {
	*Node
	groups    []*Group
	requests  []request
	permit    *statev1alpha1.NodePermit
	givenBack *statev1alpha1.GivenBack
}

func newStep(in Input) *step {
	s := &step{Input: in}
	if in.Off != "" {
		s.off = &Wait{Reason: WaitOff, Message: in.Off}
	}
	for _, policy := range slices.SortedFunc(slices.Values(in.Policies), func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) }) {
		s.groups = append(s.groups, newGroup(policy, in.Now))
	}
	others := newGroup(PolicyFrom(&configv1alpha1.MaintenancePolicy{}, nil), in.Now)
	byID := make(map[statev1alpha1.NodeID]*nodeState, len(in.Nodes))
	for _, node := range noteLostAgents(in.Nodes, in.Ledger) {
		byID[node.ID] = &nodeState{Node: node, requests: node.requests()}
	}
	s.nodes = slices.SortedFunc(maps.Values(byID), func(a, b *nodeState) int { return strings.Compare(a.Facts.Name, b.Facts.Name) })
	for _, node := range s.nodes {
		for _, g := range s.groups {
			if g.Policy.selector.Selects(node.Facts) {
				node.groups = append(node.groups, g)
			}
		}
		if node.groups == nil {
			node.groups = []*Group{others}
		}
	}
	s.groups = append(s.groups, others)
	// The entries of deleted Nodes are left behind here.
	for _, permit := range in.Ledger.Permits {
		if node := byID[permit.Node]; node != nil {
			node.permit = permit.DeepCopy()
		}
	}
	for _, entry := range in.Ledger.GivenBack {
		if node := byID[entry.Node]; node != nil && in.Now.Before(entry.RetryAt.Add(givenBackMemory)) {
			node.givenBack = &entry
		}
	}
	return s
}

// due reports whether the time has come. If not, the caller is woken then.
func (s *step) due(at time.Time) bool {
	if s.Now.Before(at) && (s.wakeAt.IsZero() || at.Before(s.wakeAt)) {
		s.wakeAt = at
	}
	return !s.Now.Before(at)
}

func (s *step) tell(node *nodeState, reason EventReason, message string) {
	s.events = append(s.events, Event{node.Node, reason, message})
}

// count fills the groups.
func (s *step) count() {
	for _, node := range s.nodes {
		if node.permit != nil {
			s.held++
		}
		for _, g := range node.groups {
			g.Nodes = append(g.Nodes, node.Node)
			switch {
			case node.permit != nil && !node.permit.Exempt:
				g.Holders = append(g.Holders, node.Node)
			case node.permit == nil && !node.Empty && node.Unavailable() != "":
				g.Unavailable = append(g.Unavailable, node.Node)
			}
		}
	}
	for _, g := range s.groups {
		g.Budget = g.Policy.budgetFor(len(g.Nodes))
	}
}

// windowRecheck bounds how late the closing of a window is noticed without another cause.
const windowRecheck = time.Minute

func (s *step) outcome() Outcome {
	out := Outcome{Standings: Standings{}, Outlooks: s.outlooks(), Groups: s.groups, Events: s.events}
	out.Ledger.FormatVersion, out.Ledger.Off = statev1alpha1.LedgerFormatVersion, s.Off
	for _, node := range s.nodes {
		if standing := s.standing(node); standing.Permit != nil || standing.Wait != nil || standing.Needs != nil {
			out.Standings[node.ID] = standing
		}
		if node.permit != nil {
			out.Ledger.Permits = append(out.Ledger.Permits, *node.permit)
		}
		if node.givenBack != nil {
			out.Ledger.GivenBack = append(out.Ledger.GivenBack, *node.givenBack)
		}
	}
	slices.SortStableFunc(out.Ledger.GivenBack, func(a, b statev1alpha1.GivenBack) int { return a.RetryAt.Compare(b.RetryAt.Time) })
	out.Ledger.GivenBack = out.Ledger.GivenBack[max(0, len(out.Ledger.GivenBack)-maxPermits):]
	for _, g := range s.groups {
		if s.due(g.NextOpening); g.Open && !g.NextOpening.IsZero() {
			s.due(s.Now.Add(windowRecheck))
		}
	}
	out.WakeAt = s.wakeAt
	return out
}

func (s *step) standing(node *nodeState) Standing {
	standing := Standing{Permit: node.permit}
	for _, r := range node.requests {
		if !standing.Granted(r.component.Name) {
			standing.Needs = append(standing.Needs, r.component.Name)
		}
	}
	switch permit := node.permit; {
	case permit == nil && standing.Needs != nil:
		standing.Wait = cmp.Or(s.barrier(node), s.lacksRoom(node))
	case permit == nil && node.Deferred != nil:
		if standing.Wait = cmp.Or(s.barrier(node), s.lacksRoom(node)); standing.Wait != nil {
			standing.Deferred = node.Deferred
		}
	case permit == nil:
	case permit.Phase == statev1alpha1.PermitDraining && permit.Blocker != nil && standing.Needs != nil:
		standing.Wait = &Wait{Reason: WaitReason(permit.Blocker.Reason), Message: permit.Blocker.Message}
	case permit.Phase != statev1alpha1.PermitDraining && standing.Needs != nil:
		standing.Wait = cmp.Or(s.barrier(node), &Wait{Reason: WaitOwnPermit, Message: "the node has yet to finish its earlier maintenance"})
	}
	return standing
}
