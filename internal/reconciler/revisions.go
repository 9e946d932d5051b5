package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/history"
	"nodeconfig.dev/nodeconfig/internal/rollout"
)

const (
	// keptRevisions is how many revisions a config keeps besides those in use.
	keptRevisions = 10
	// cacheLag is how long a revision that was just stored may be absent from the
	// cache before it is taken to have been deleted.
	cacheLag = 2 * time.Second
)

// revisionsOf returns the config's revisions, newest first.
func (c *controller) revisionsOf(config string) ([]*statev1alpha1.ConfigRevision, error) {
	objects, err := c.revisions.ByIndex(byOwner, config)
	revisions := make([]*statev1alpha1.ConfigRevision, len(objects))
	for i, obj := range objects {
		revisions[i] = obj.(*statev1alpha1.ConfigRevision)
	}
	slices.SortFunc(revisions, func(a, b *statev1alpha1.ConfigRevision) int {
		return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(a.Name, b.Name))
	})
	return revisions, err
}

// storeRevision makes sure that the current spec is the config's newest
// revision. A spec that can never be released gets none, and nor does one that lacks pins.
func (c *controller) storeRevision(ctx context.Context, m *component, t *tracked) error {
	if t.source.Err() != nil || t.source.NeedsPins() {
		return nil
	}
	revisions, err := c.revisionsOf(t.object.Name)
	if err != nil {
		return err
	}
	wanted := t.source.Revision
	if len(revisions) > 0 {
		t.sequence = max(t.sequence, revisions[0].Sequence)
		if revisions[0].Name == wanted && revisions[0].Sequence == t.sequence && !isHistoryOnly(revisions[0]) {
			t.stored = wanted
			return c.addLateCause(ctx, t, revisions)
		}
	}
	if wait := time.Until(t.storedAt.Add(cacheLag)); t.stored == wanted && wait > 0 {
		c.queue.AddAfter(task{component: m.name}, wait)
		return nil
	}

	sequence, edit := t.sequence+1, t.edit(revisions)
	var options metav1.CreateOptions
	if len(t.object.Spec.Secrets) > 0 {
		// An older CRD would drop the secrets, and the damaged revision would block its nodes.
		options.FieldValidation = metav1.FieldValidationStrict
	}
	_, err = c.own.StateV1alpha1().ConfigRevisions().Create(ctx, &statev1alpha1.ConfigRevision{
		ObjectMeta: metav1.ObjectMeta{
			Name: wanted, Labels: map[string]string{statev1alpha1.ConfigLabel: t.object.Name}, Annotations: history.Edits{edit}.Annotations(),
		},
		Spec:     statev1alpha1.ConfigRevisionSpec{ConfigName: t.object.Name, Content: t.object.Spec.Content, Pins: t.source.Pins()},
		Sequence: sequence,
	}, options)
	if apierrors.IsAlreadyExists(err) {
		err = c.renewRevision(ctx, wanted, sequence, edit)
	}
	if err != nil {
		return fmt.Errorf("storing revision %s: %w", wanted, err)
	}
	t.stored, t.storedAt, t.sequence = wanted, time.Now(), sequence
	return nil
}

func revisionsInUse(release *statev1alpha1.ComponentReleaseSpec) sets.Set[string] {
	inUse := sets.New[string]()
	if release != nil {
		for _, revision := range rollout.RevisionsInUse(release) {
			inUse.Insert(revision)
		}
	}
	return inUse
}

// prune retires the config's revisions, except those in use and the newest keep
// of the rest. It skips those of another component: an earlier config with the
// same name may have left them released.
func (c *controller) prune(ctx context.Context, t *tracked, inUse sets.Set[string], keep int) error {
	revisions, err := c.revisionsOf(t.object.Name)
	if err != nil {
		return err
	}
	revisions = slices.DeleteFunc(revisions, func(revision *statev1alpha1.ConfigRevision) bool {
		current := keep > 0 && revision.Name == t.source.Revision
		return current || isHistoryOnly(revision) || inUse.Has(revision.Name) || revision.Spec.Component != t.object.Spec.Component
	})
	return c.retireRevisions(ctx, revisions[min(keep, len(revisions)):])
}
