package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/render"
	"nodeconfig.dev/nodeconfig/internal/secrets"
)

// restoreGrace is how long a new pin of a component without release state is kept
// although nothing uses it. A restore may bring pins back before their revisions.
const restoreGrace = 10 * time.Minute

// pinSecrets gives each config that names secrets the source for their current values.
// A value keeps its pin for as long as that exists, so a new leader finds the same revisions.
func (c *controller) pinSecrets(ctx context.Context, m *component) error {
	session := c.secrets.Session(m.name)
	var errs []error
	var changed []*tracked
	for _, t := range m.configs {
		if !t.spec.NeedsPins() || t.spec.Err() != nil {
			continue
		}
		source, err := c.pinnedSource(ctx, m, t, session)
		if err != nil {
			errs = append(errs, fmt.Errorf("ClusterConfig %s: %w", t.object.Name, err))
		}
		// An edit has its own time of arrival. A new leader learns from the status what the last one saw.
		before := t.source.Revision
		if !t.secretsRead {
			before = t.object.Status.UpdateRevision
		}
		if source.Revision != before && (t.secretsRead || t.changedAt.IsZero()) {
			changed = append(changed, t)
		}
		if source.Revision != t.source.Revision {
			t.source = source
		}
		t.secretsRead = true
	}
	// Configs that share a Secret get the same time, and so rotate in one rollout.
	now := time.Now()
	for _, t := range changed {
		t.changedAt = now
	}
	return errors.Join(errs...)
}

// pinnedSource returns the spec without pins if a value is unavailable or cannot be copied.
func (c *controller) pinnedSource(ctx context.Context, m *component, t *tracked, session *secrets.Session) (*render.Source, error) {
	t.secretError = ""
	if t.object.DeletionTimestamp != nil {
		return c.lastPinned(t), nil
	}
	values := map[string]secrets.Value{}
	for name, reference := range t.spec.SecretReferences() {
		value, err := session.Value(reference)
		if err == nil {
			values[name] = value
			continue
		}
		t.pinFailure = writeFailure{}
		if stable := c.view.Release(m.name).RevertOf(t.spec); stable != nil {
			return stable, nil
		}
		t.secretError = fmt.Sprintf("%s: %s: %v", t.object.Name, render.SecretPath(name), err)
		return t.spec, nil
	}
	source := t.spec
	err := c.attempt(m, &t.pinFailure, func() (err error) {
		pins := render.Pins{}
		for name := range t.spec.SecretReferences() {
			if pins[name], err = c.pinOf(ctx, m, session, values[name]); err != nil {
				return err
			}
		}
		source = t.spec.Pinned(pins)
		return nil
	})
	return source, err
}

// lastPinned returns the source of a deleted config, which follows its Secrets no more.
func (c *controller) lastPinned(t *tracked) *render.Source {
	if obj, ok, _ := c.revisions.GetByKey(t.object.Status.UpdateRevision); ok && !t.secretsRead {
		return t.spec.Pinned(obj.(*statev1alpha1.ConfigRevision).Spec.Pins)
	}
	return t.source
}

// pinOf returns the value's pin, and makes one if there is none. Of several, it
// takes the one that changes the least.
func (c *controller) pinOf(ctx context.Context, m *component, session *secrets.Session, value secrets.Value) (statev1alpha1.PinID, error) {
	switch pins := session.PinsOf(value); len(pins) {
	case 0:
		return session.CreatePin(ctx, value)
	case 1:
		return pins[0].ID, nil
	default:
		uses, err := c.pinUses(m)
		return slices.MaxFunc(pins, func(a, b secrets.Pin) int { return cmp.Compare(uses[a.ID], uses[b.ID]) }).ID, err
	}
}

// pinUse says what needs a pin. A higher value is closer to the nodes.
type pinUse int

const (
	unused pinUse = iota
	inHistory
	inCurrentSpec
	inRelease
)

func (c *controller) pinUses(m *component) (map[statev1alpha1.PinID]pinUse, error) {
	uses := map[statev1alpha1.PinID]pinUse{}
	add := func(pins render.Pins, use pinUse) {
		for _, id := range pins {
			uses[id] = max(uses[id], use)
		}
	}
	revisions, err := c.revisions.ByIndex(byComponent, m.name)
	for _, obj := range revisions {
		if revision := obj.(*statev1alpha1.ConfigRevision); !isHistoryOnly(revision) {
			add(revision.Spec.Pins, inHistory)
		}
	}
	for _, t := range m.configs {
		add(t.source.Pins(), inCurrentSpec)
	}
	if release := c.view.Release(m.name); release.Release != nil {
		for _, source := range release.Sources {
			add(source.Pins(), inRelease)
		}
	}
	return uses, err
}

// prunePins deletes the component's pins that nothing uses. It deletes none while
// a released revision cannot be read, or a config has only some of its pins.
func (c *controller) prunePins(ctx context.Context, m *component) error {
	session, release := c.secrets.Session(m.name), c.view.Release(m.name)
	pins := session.Pins()
	if len(pins) == 0 || release.Err != nil || release.Release != nil && len(release.Missing()) > 0 {
		return nil
	}
	for _, t := range m.configs {
		if t.pinFailure.err != nil {
			return nil
		}
	}
	uses, err := c.pinUses(m)
	if err != nil {
		return err
	}
	for _, pin := range pins {
		switch wait := time.Until(pin.Created.Add(restoreGrace)); {
		case uses[pin.ID] != unused:
		case release.Stored == nil && wait > 0:
			c.queue.AddAfter(task{component: m.name}, wait)
		default:
			if err := session.DeletePin(ctx, pin.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
