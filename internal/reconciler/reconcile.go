package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

const (
	// After a step, a component rests for restFactor times as long as the step took
	// to decide, within these bounds. That keeps most of the CPU for serving.
	restFactor = 10
	minRest    = 20 * time.Millisecond
	maxRest    = time.Second

	// crdCheckInterval is how often a withdrawal checks whether the CRD is being
	// deleted, which sends no event for a config that is being deleted already.
	crdCheckInterval = 5 * time.Second

	// parallelWrites is how many configs of one component are written at once.
	parallelWrites = 8
)

// reconcile takes one step for a component. Its writes are ordered so that a
// crash between any two leaves nothing unsafe: pins, finalizer, revision, release,
// status, pruning, and last the finalizer's removal.
func (c *controller) reconcile(ctx context.Context, name string) error {
	m := c.component(name)
	if rest := time.Until(m.notBefore); rest > 0 {
		c.queue.AddAfter(task{component: name}, rest)
		return nil
	}
	objects, err := c.configs.ByIndex(byOwner, name)
	if err != nil {
		return err
	}
	c.trackPolicy(m)
	m.track(objects)
	if len(objects) == 0 && m.policy == nil && c.view.Release(name).Stored == nil {
		c.forget(name)
		return c.prunePins(ctx, m)
	}
	policyErr := c.preparePolicy(ctx, m)
	uninstalling, err := c.unfinalizeIfUninstalling(ctx, m)
	if uninstalling {
		return errors.Join(policyErr, err)
	}
	if m.withdrawing() {
		c.queue.AddAfter(task{component: name}, crdCheckInterval)
	}
	// One config that cannot be prepared must not stop a rollback of others.
	pinErr := c.pinSecrets(ctx, m)
	prepareErr := m.each(func(t *tracked) error { return c.prepare(ctx, m, t) })

	c.probeReportStorage(ctx, m, false)
	release, outcome := c.step(m)
	if changes(release, outcome) && needsFreshView(release, outcome) {
		if err := c.view.CatchUp(ctx); err != nil {
			return err
		}
		c.probeReportStorage(ctx, m, true)
		release, outcome = c.step(m)
	}
	if err := c.storeRelease(ctx, m, release, outcome); err != nil {
		return fmt.Errorf("writing the release: %w", err)
	}
	if !outcome.WakeAt.IsZero() {
		c.queue.AddAfter(task{component: name}, time.Until(outcome.WakeAt))
	}
	leaderMetrics.record(name, outcome.Statuses)
	inUse := revisionsInUse(outcome.Release)
	err = m.each(func(t *tracked) error {
		status := outcome.Statuses[t.object.Name]
		switch {
		case status == nil:
			return nil
		case status.State == rollout.Withdrawn:
			return c.finalize(ctx, m, t)
		case release.Err != nil:
			return c.updateStatus(ctx, m, t, status) // any revision may be in use
		}
		return errors.Join(c.updateStatus(ctx, m, t, status), c.prune(ctx, t, inUse, keptRevisions))
	})
	if c.options.LiftStartupTaint {
		c.queue.AddAfter(task{job: liftTaints}, taintInterval)
	}
	return errors.Join(policyErr, pinErr, prepareErr, err, c.prunePins(ctx, m), c.finishPolicy(ctx, m, release, outcome))
}

// each calls do for every config, and returns the first error. A config that
// fails does not stop the others.
func (m *component) each(do func(*tracked) error) error {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, t := range m.configs {
		group.Go(func() error {
			if err := do(t); err != nil {
				return fmt.Errorf("ClusterConfig %s: %w", t.object.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *controller) step(m *component) (inputs.Release, rollout.Outcome) {
	release := c.view.Release(m.name)
	in := rollout.Input{
		Component: m.name, Release: release.Release, Configs: map[string]rollout.Config{}, Policy: m.rolloutPolicy(), Approvals: c.acceptedApprovals(),
		StartupTaintKey: c.options.StartupTaintKey, Settle: c.options.Settle, Now: time.Now(),
		// This is read before the nodes, so that an agent that is marked in between shows in one of them.
		OverdueAgents: c.options.Heartbeats.Overdue(m.name),
	}
	for _, o := range c.view.Objects() {
		in.Nodes = append(in.Nodes, &o.Node)
	}
	in.Outlooks = c.outlooks()
	c.availability.fill(&in)
	m.storage.fill(&in)
	for _, t := range m.configs {
		// A config that is deleted without the finalizer asks for no change.
		if t.withdrawing() || t.object.DeletionTimestamp == nil {
			in.Configs[t.object.Name] = t.rolloutConfig()
		}
	}
	if release.Err != nil {
		return release, holdForUnusableRelease(in, release.Err)
	}
	outcome := m.planner.Step(in)
	m.notBefore = time.Now().Add(min(max(restFactor*time.Since(in.Now), minRest), maxRest))
	return release, outcome
}

// releasable reports whether the config has what must be stored before its release.
func (t *tracked) releasable() bool {
	return slices.Contains(t.object.Finalizers, configv1alpha1.Finalizer) &&
		(t.source.Err() != nil || t.secretError != "" || t.stored == t.source.Revision)
}
