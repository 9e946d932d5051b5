package component

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"nodeconfig.dev/nodeconfig/internal/agent/cluster"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
)

const (
	// gatherTimeout is how long a reboot waits for other components to use their permits.
	// Each permit is served by a write of its own, so it waits offerTimeout for one that is asked for.
	gatherTimeout  = 5 * time.Minute
	offerTimeout   = 30 * time.Second
	gatherInterval = 250 * time.Millisecond
	// shutdownTimeout is how long the node may take to stop the agent. A reboot command
	// that fails gets shutdownGrace, because the shutdown itself may have killed it.
	shutdownTimeout = 10 * time.Minute
	shutdownGrace   = 5 * time.Second
	// maxRebootTries covers an agent that is restarted before the node goes down.
	maxRebootTries = 3
	// bootCheckInterval is the pause between rounds of checks in a new boot.
	bootCheckInterval = 2 * time.Second
)

// Rebooter reboots the node once for all components of an agent that need it.
type Rebooter struct {
	// Refusal, if set, says why the agent does not reboot.
	Refusal error
	// Command starts the reboot.
	Command func(context.Context) error
	// CheckTimeout is how long after the agent's start the checks may take to pass.
	CheckTimeout time.Duration

	// mu guards the fields below.
	mu         sync.Mutex
	components map[string]permitProgress
	// current is the reboot that has been started and has not failed.
	current *reboot
}

// permitProgress is how far a component is with the permit that has this ID.
type permitProgress struct {
	id                       string
	needs, open, wantsReboot bool
}

type reboot struct {
	ended chan struct{}
	err   error
}

func (b *Rebooter) note(component string, progress permitProgress) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.components == nil {
		b.components = map[string]permitProgress{}
	}
	b.components[component] = progress
}

// join returns the reboot to wait for, or nil while another component has work to do first.
func (b *Rebooter) join(view cluster.View, waited time.Duration) (next *reboot, leads bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current != nil {
		return b.current, false
	}
	for name, progress := range b.components {
		served := view.Component(name)
		busy := progress.open || served != nil && served.Permit != nil && served.Permit.ID != progress.id
		if !progress.wantsReboot && (busy && waited < gatherTimeout || progress.needs && waited < offerTimeout) {
			return nil, false
		}
	}
	b.current = &reboot{ended: make(chan struct{})}
	return b.current, true
}

// reboot returns only if the reboot has failed, or ctx has ended.
func (b *Rebooter) reboot(ctx context.Context, turn *Turn, view func() (cluster.View, <-chan struct{})) error {
	if b.Refusal != nil {
		return b.Refusal
	}
	for began := time.Now(); ctx.Err() == nil; pause(ctx, gatherInterval) {
		latest, _ := view()
		next, leads := b.join(latest, time.Since(began))
		if leads {
			b.lead(ctx, turn, next)
		}
		if next != nil {
			<-next.ended
			return next.err
		}
	}
	return ctx.Err()
}

// lead holds the turn, so that no other change begins while the node goes down.
func (b *Rebooter) lead(ctx context.Context, turn *Turn, next *reboot) {
	turn.begin()
	defer turn.end()
	next.err = b.Command(context.WithoutCancel(ctx))
	if next.err != nil {
		pause(ctx, shutdownGrace)
	} else {
		pause(ctx, shutdownTimeout)
		next.err = fmt.Errorf("the node is still up %s after the command", shutdownTimeout)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = nil
	close(next.ended)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// inMidChange reports whether the work under a permit goes on across a reboot.
func (r *Runner) inMidChange() bool {
	return r.state.Permit.Open && (r.state.Pending != nil || r.state.Permit.RebootFrom != "")
}

// recoverReboot takes up a change whose reboot the agent has asked for. It reports
// whether the pending config goes on, and has not been interrupted.
func (r *Runner) recoverReboot(ctx context.Context) (goesOn bool) {
	p, pending := &r.state.Permit, r.state.Pending
	switch {
	case !p.Open || p.RebootFrom == "":
		return p.Open && pending != nil && p.CheckingIn == r.BootID
	case p.RebootFrom == r.BootID:
		return true
	case pending == nil:
		// This was the reboot of the restore.
		p.RebootFrom, r.state.Outcome.BootID = "", r.BootID
		return false
	}
	// From here on, another reboot is an interruption.
	p.RebootFrom, p.CheckingIn = "", r.BootID
	r.trySave()
	if r.ApplyOnBoot && pending.Present() {
		r.inTurn(func() {
			if failure := r.apply(ctx, pending.Snapshot, true, handler.CauseBoot); failure != nil {
				failure.Untouched = false
				r.fail(ctx, *pending, failure)
			}
		})
	}
	return true
}

// continueChange reboots the node, or checks it in its new boot.
func (r *Runner) continueChange(ctx context.Context) {
	p := &r.state.Permit
	if p.RebootFrom == "" {
		r.inTurn(func() { r.checkNewBoot(ctx) })
		return
	}
	p.RebootTries++
	err := r.save()
	if p.RebootTries > maxRebootTries {
		err = errors.New("the agent keeps being restarted, but the node does not reboot")
	}
	// A reboot that the disk has no record of could repeat without end.
	if err == nil {
		r.Log.Info("Rebooting the node", "permit", p.ID)
		err = r.Rebooter.reboot(ctx, r.Turn, r.View)
	}
	if ctx.Err() != nil {
		return
	}
	p.RebootFrom = ""
	if pending := r.state.Pending; pending != nil {
		failure := &handler.Failure{Reason: handler.ReasonRebootFailed, Summary: "cannot reboot the node", Cause: err}
		r.inTurn(func() { r.fail(context.WithoutCancel(ctx), *pending, failure) })
		return
	}
	r.Log.Error("Cannot reboot the node after the restore")
	r.state.Note = r.reportable("the restore needs a reboot by hand: "+err.Error(), maxNote)
}

// checkNewBoot repeats the checks until they pass, because services are still starting.
func (r *Runner) checkNewBoot(ctx context.Context) {
	want := *r.state.Pending
	for {
		preexisting, failure := r.runChecks(ctx, want.Snapshot, r.checksAfterApply(want.Snapshot))
		switch {
		case ctx.Err() != nil:
			return
		case failure == nil:
			want.PreexistingFailures = preexisting
			r.commit(context.WithoutCancel(ctx), want, nil)
			return
		case time.Since(r.startedAt) >= r.Rebooter.CheckTimeout:
			r.fail(context.WithoutCancel(ctx), want, failure)
			return
		}
		pause(ctx, bootCheckInterval)
	}
}
