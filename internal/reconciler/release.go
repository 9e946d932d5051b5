package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

func describeUnusable(component string, cause error) string {
	return fmt.Sprintf("held: the ComponentRelease %s cannot be decoded (%v); correct it, or restore it from a backup", component, cause)
}

// holdForUnusableRelease decides nothing, because nobody knows what the nodes have been
// given. The object stays as it is, for a person to repair or a newer server to use.
func holdForUnusableRelease(in rollout.Input, cause error) rollout.Outcome {
	message := describeUnusable(in.Component, cause)
	outcome := rollout.Outcome{Statuses: map[string]*rollout.Status{}}
	for name := range in.Configs {
		outcome.Statuses[name] = &rollout.Status{
			State: rollout.Held, Reason: configv1alpha1.ReasonReleaseStateMissing, Message: message, Summary: message, Unestablished: true,
		}
	}
	return outcome
}

// storeRelease writes the outcome's release if it is new. While that keeps
// failing no status is written either, so Events tell the configs' owners.
func (c *controller) storeRelease(ctx context.Context, m *component, release inputs.Release, outcome rollout.Outcome) error {
	var err error
	if changes(release, outcome) || release.Release != nil && release.Stored.Annotations[statev1alpha1.PodNamespacesAnnotation] != c.podNamespaces() {
		err = c.writeRelease(ctx, m.name, release.Stored, outcome.Release)
		m.releasedAt = time.Now()
	}
	m.releaseFailure.record(err, time.Now())
	cause := m.releaseFailure.announce()
	if cause != "" {
		for _, t := range m.configs {
			c.warn(t, "ReleaseNotStored", "no rollout of %s can move, because its ComponentRelease cannot be written: %s", m.name, cause)
		}
	}
	return err
}

// changes ignores the format's version, which is no reason for a write.
func changes(release inputs.Release, outcome rollout.Outcome) bool {
	if outcome.Release == nil || release.Stored == nil {
		return outcome.Release != nil
	}
	stored := release.Stored.Spec
	stored.FormatVersion = outcome.Release.FormatVersion
	return !equality.Semantic.DeepEqual(&stored, outcome.Release)
}

// needsFreshView reports whether the outcome depends on the absence of something,
// which a view that lags would get wrong: of release state, of an answer before
// a timeout, of a failure during a soak, of any agent, of a node that waits on a
// policy, or of an agent that has not removed a component that retires.
func needsFreshView(release inputs.Release, outcome rollout.Outcome) bool {
	if release.Stored == nil {
		return true
	}
	old, next := &release.Stored.Spec, outcome.Release
	before, after := tallyOf(old), tallyOf(next)
	return old.Established && !next.Established || old.Policy != nil && next.Policy == nil ||
		after.failed > before.failed || !after.soaking.IsSuperset(before.soaking) ||
		before.slots == 0 && (!maps.Equal(old.Stable, next.Stable) || after.stages > before.stages)
}

// tally has the counts of a release that needsFreshView compares.
type tally struct {
	// slots counts only those of rollouts, and stages those that have finished.
	failed, slots, stages int
	soaking               sets.Set[statev1alpha1.NodeID]
}

func tallyOf(spec *statev1alpha1.ComponentReleaseSpec) tally {
	t := tally{soaking: sets.New[statev1alpha1.NodeID]()}
	for wave := range rollout.Waves(spec) {
		if wave.Succeeded {
			t.soaking.Insert(slices.Collect(maps.Keys(wave.Nodes))...)
		}
	}
	for _, r := range spec.Rollouts {
		t.failed, t.stages = t.failed+len(r.Failed), t.stages+int(r.Stage)
		for _, wave := range r.Waves {
			t.slots += len(wave.Nodes)
		}
	}
	if changes := spec.NodeChanges; changes != nil {
		t.failed += len(changes.Unanswered)
		for _, trial := range changes.Trials {
			t.failed += len(trial.Failed)
		}
		for _, wave := range changes.Waves {
			if wave.Overdue {
				t.failed += len(wave.Nodes)
			}
		}
	}
	return t
}

func (c *controller) podNamespaces() string { return strings.Join(c.view.PodNamespaces(), ",") }

// writeRelease returns once the view has the write, so that the next step builds on it.
func (c *controller) writeRelease(ctx context.Context, name string, old *statev1alpha1.ComponentRelease, spec *statev1alpha1.ComponentReleaseSpec) error {
	releases := c.own.StateV1alpha1().ComponentReleases()
	release := &statev1alpha1.ComponentRelease{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: *spec}
	if old != nil {
		release.ObjectMeta = *old.ObjectMeta.DeepCopy()
	}
	delete(release.Annotations, statev1alpha1.PodNamespacesAnnotation)
	if c.podNamespaces() != "" {
		metav1.SetMetaDataAnnotation(&release.ObjectMeta, statev1alpha1.PodNamespacesAnnotation, c.podNamespaces())
	}
	var err error
	if old == nil {
		release, err = releases.Create(ctx, release, metav1.CreateOptions{})
	} else {
		release, err = releases.Update(ctx, release, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	return c.view.AwaitRelease(ctx, release.ResourceVersion)
}
