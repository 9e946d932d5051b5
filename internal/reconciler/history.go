package reconciler

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/reconciler/records"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// newHistoryWriter returns nil if the history is off.
func newHistoryWriter(c *controller) *records.Writer {
	if c.options.History.Retention == 0 {
		return nil
	}
	return records.NewWriter(tolerant.HistoryRecords(c.own), c.view, records.Options{Limits: c.options.History, Changing: c.isChanging, Stored: c.sweepSoon})
}

// isChanging reports whether a rollout of the component is under way, or a slot is open outside one.
func (c *controller) isChanging(component string) bool {
	release := c.view.Release(component)
	if release.Release == nil {
		return false
	}
	if changes := release.Spec.NodeChanges; changes != nil && slices.ContainsFunc(changes.Waves, func(w statev1alpha1.NodeChangeWave) bool { return !w.Overdue }) {
		return true
	}
	return slices.ContainsFunc(release.Spec.Rollouts, func(r statev1alpha1.Rollout) bool {
		return r.Phase == statev1alpha1.RolloutAdvancing || r.Phase == statev1alpha1.RolloutRollingBack
	})
}

func isHistoryOnly(revision *statev1alpha1.ConfigRevision) bool {
	return revision.Labels[statev1alpha1.HistoryOnlyLabel] != ""
}

// retireRevisions deletes revisions that no config needs, except those that the history
// may need. Those are marked, which releases their pins, and sweepRevisions deletes them later.
func (c *controller) retireRevisions(ctx context.Context, revisions []*statev1alpha1.ConfigRevision) error {
	needed := func(string) bool { return false }
	if len(revisions) > 0 && c.history != nil && c.history.Installed() {
		names, known := c.history.Revisions()
		needed = func(revision string) bool { return !known || names.Has(revision) }
	}
	for _, revision := range revisions {
		var err error
		if needed(revision.Name) {
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:"true"}}}`, revision.ResourceVersion, statev1alpha1.HistoryOnlyLabel)
			_, err = c.own.StateV1alpha1().ConfigRevisions().Patch(ctx, revision.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			c.sweepSoon()
		} else {
			err = c.deleteRevision(ctx, revision)
		}
		if ignoreNotFound(err) != nil {
			return fmt.Errorf("pruning revision %s: %w", revision.Name, err)
		}
	}
	return nil
}

// deleteRevision has a precondition, which protects a revision that has become the newest again.
func (c *controller) deleteRevision(ctx context.Context, revision *statev1alpha1.ConfigRevision) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &revision.ResourceVersion}}
	return c.own.StateV1alpha1().ConfigRevisions().Delete(ctx, revision.Name, options)
}

func (c *controller) sweepSoon() { c.queue.AddAfter(task{job: sweepRevisions}, cacheLag) }

// sweepRevisions deletes the marked revisions that the history needs no more.
func (c *controller) sweepRevisions(ctx context.Context) error {
	var marked []*statev1alpha1.ConfigRevision
	for _, obj := range c.revisions.List() {
		if revision := obj.(*statev1alpha1.ConfigRevision); isHistoryOnly(revision) {
			marked = append(marked, revision)
		}
	}
	if len(marked) == 0 || !c.history.Installed() {
		return nil
	}
	needed, known := c.history.Revisions()
	if !known {
		c.sweepSoon()
		return nil
	}
	for _, revision := range marked {
		// A restored release may use it again.
		release := c.view.Release(revision.Spec.Component)
		if needed.Has(revision.Name) || release.Err != nil || release.Release != nil && release.Sources[revision.Name] != nil {
			continue
		}
		if err := c.deleteRevision(ctx, revision); ignoreNotFound(err) != nil {
			return fmt.Errorf("pruning revision %s: %w", revision.Name, err)
		}
	}
	return nil
}
