package component

import (
	"context"
	"sync/atomic"

	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// maxCheckRounds limits how often a change repeats the checks that come before it.
const maxCheckRounds = 3

// Turn lets one component at a time change the node, so that a failed check has only
// one change to blame.
type Turn struct {
	held chan struct{}
	// ended counts the turns.
	ended atomic.Uint64
}

// NewTurn returns a Turn that nobody holds.
func NewTurn() *Turn { return &Turn{held: make(chan struct{}, 1)} }

func (t *Turn) begin() { t.held <- struct{}{} }

func (t *Turn) end() {
	t.ended.Add(1)
	<-t.held
}

func (r *Runner) inTurn(change func()) {
	r.Turn.begin()
	defer r.Turn.end()
	change()
}

// takeTurnAndCheck returns what checkBeforeChange does, and holds the turn. The checks
// can take a minute, so they run first: another component may need to restore meanwhile.
// But what fails during another's change is no excuse for this one.
func (r *Runner) takeTurnAndCheck(ctx context.Context, want state.Attempt) (preexisting []string, disconnected bool) {
	for round := 1; ; round++ {
		ended := r.Turn.ended.Load()
		preexisting, disconnected = r.checkBeforeChange(ctx, want)
		r.Turn.begin()
		if len(preexisting) == 0 || r.Turn.ended.Load() == ended || round == maxCheckRounds || ctx.Err() != nil {
			return preexisting, disconnected
		}
		<-r.Turn.held
	}
}
