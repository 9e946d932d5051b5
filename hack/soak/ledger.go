package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/hack/internal/simulated"
)

// The ways to break a guarantee.
var (
	errReportLost     = errors.New("an acknowledged report was lost")
	errBudgetExceeded = errors.New("the budget was exceeded")
	errTooManyPermits = errors.New("the budget of permits was exceeded")
	errFalseRollback  = errors.New("a good config failed")
	errConfigRemoved  = errors.New("a node was told to remove its config")
	errGrowth         = errors.New("the replicas grew")
)

// receipt identifies a report.
type receipt struct{ node, hash, attemptID string }

func receiptOf(node string, report v1alpha1.ComponentStatus) receipt {
	return receipt{node, report.ObservedHash, report.ObservedAttemptID}
}

// ledger checks the guarantees against what the agents see, so it does not rely on
// the server's own records.
type ledger struct {
	// budget is that of slots.
	budget, permitBudget int

	// mu guards the fields below.
	mu sync.Mutex
	// serials has the serial of each existing node's config, or 0 if it has none yet.
	serials map[string]int
	// violations has the first case of each kind.
	violations map[error]error

	// The remaining fields are about the current rollout, which abort ends.
	abort   context.CancelCauseFunc
	arrived int
	// applying is the nodes that have the edit and have not begun to report, each of
	// which must hold a slot. Nodes that have just joined need none.
	applying, newcomers sets.Set[string]
	mostApplying        int
	receipts            []receipt
	// rebooting is the nodes that are using a permit, and reboots counts those that have.
	rebooting sets.Set[string]
	reboots   int
}

func newLedger(budget, permitBudget int) *ledger {
	return &ledger{
		budget: budget, permitBudget: permitBudget, rebooting: sets.New[string](), serials: map[string]int{}, violations: map[error]error{},
		abort: func(error) {}, applying: sets.New[string](), newcomers: sets.New[string](),
	}
}

// begin starts a rollout, and returns a context that ends at the first violation.
func (l *ledger) begin(ctx context.Context) context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.abort(nil)
	ctx, l.abort = context.WithCancelCause(ctx)
	l.arrived, l.mostApplying, l.reboots, l.receipts = 0, 0, 0, nil
	l.newcomers.Clear()
	return ctx
}

func (l *ledger) joined(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.serials[node] = 0
	l.newcomers.Insert(node)
}

func (l *ledger) left(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.serials, node)
	l.rebooting.Delete(node)
	l.applying.Delete(node)
}

func (l *ledger) received(node string, config *v1alpha1.NodeConfig) {
	l.mu.Lock()
	defer l.mu.Unlock()
	had, living := l.serials[node]
	if !living {
		return
	}
	if config == nil {
		l.record(errConfigRemoved, "%s exists and has no NodeConfig", node)
		return
	}
	component := simulated.ComponentOf(config)
	switch serial := simulated.SerialOf(component.Config); {
	case component.State == "" && had == 0: // The first rollout has not reached this node yet.
	case component.State != v1alpha1.ComponentPresent || serial == 0:
		l.record(errConfigRemoved, "%s got the state %q and no config, after config %d", node, component.State, had)
	case serial < had:
		l.record(errFalseRollback, "%s went back from config %d to %d", node, had, serial)
	case serial > had:
		l.serials[node] = serial
		if l.newcomers.Has(node) {
			return
		}
		l.arrived++
		l.mostApplying = max(l.mostApplying, l.applying.Insert(node).Len())
		if l.applying.Len() > l.budget {
			l.record(errBudgetExceeded, "%d nodes were applying at once, and %d may", l.applying.Len(), l.budget)
		}
	}
}

// wentDown records the start of a reboot, which applied ends.
func (l *ledger) wentDown(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, living := l.serials[node]; !living {
		return
	}
	l.reboots++
	l.rebooting.Insert(node)
	if l.rebooting.Len() > l.permitBudget {
		l.record(errTooManyPermits, "%v were rebooting at once, and %d may", sets.List(l.rebooting), l.permitBudget)
	}
}

func (l *ledger) applied(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rebooting.Delete(node)
	l.applying.Delete(node)
}

func (l *ledger) acknowledged(node string, report v1alpha1.ComponentStatus) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.receipts = append(l.receipts, receiptOf(node, report))
}

// reached returns how many nodes have the current edit.
func (l *ledger) reached() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrived
}

// totals returns the rollout's acknowledged reports, the most nodes that applied at once, and the reboots.
func (l *ledger) totals() (receipts []receipt, mostApplying, reboots int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.receipts), l.mostApplying, l.reboots
}

func (l *ledger) violate(kind error, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.record(kind, format, args...)
}

// record must be called with mu held.
func (l *ledger) record(kind error, format string, args ...any) {
	if l.violations[kind] == nil {
		l.violations[kind] = fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
		l.abort(l.violations[kind])
	}
}

// broken returns the violations so far, or nil.
func (l *ledger) broken() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return errors.Join(slices.Collect(maps.Values(l.violations))...)
}
