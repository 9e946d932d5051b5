package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/inputs"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// storedLedger is the PermitLedger as it was last read or written.
type storedLedger struct {
	// object is nil if there is none.
	object *statev1alpha1.PermitLedger
	// unusable says why the ledger can be neither trusted nor written.
	unusable string
}

func (l storedLedger) spec() statev1alpha1.PermitLedgerSpec {
	if l.object == nil {
		return statev1alpha1.PermitLedgerSpec{}
	}
	return l.object.Spec
}

// permitOf returns nil if the node holds none.
func (l storedLedger) permitOf(node statev1alpha1.NodeID) *statev1alpha1.NodePermit {
	permits := l.spec().Permits
	if i := slices.IndexFunc(permits, func(permit statev1alpha1.NodePermit) bool { return permit.Node == node }); i >= 0 {
		return &permits[i]
	}
	return nil
}

func (l storedLedger) grants(node statev1alpha1.NodeID, component string) bool {
	permit := l.permitOf(node)
	return permit != nil && slices.ContainsFunc(permit.Grants, func(grant statev1alpha1.Grant) bool { return grant.Component == component })
}

// fetchLedger lists, because a get cannot tell a missing ledger from a missing CRD.
func (c *controller) fetchLedger(ctx context.Context) (storedLedger, error) {
	list, err := tolerant.Ledgers(c.own).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + statev1alpha1.LedgerName})
	switch {
	case isNotInstalled(err):
		return storedLedger{unusable: oldManifests}, nil
	case err != nil:
		return storedLedger{}, fmt.Errorf("reading the PermitLedger: %w", err)
	case len(list.Items) == 0:
		return storedLedger{}, nil
	}
	ledger := storedLedger{object: &list.Items[0]}
	if err := errors.Join(tolerant.DecodeError(ledger.object), maintenance.CheckFormat(&ledger.object.Spec)); err != nil {
		ledger.unusable = fmt.Sprintf("the PermitLedger cannot be used (%v); correct it, or delete it", err)
	}
	return ledger, nil
}

func (m *maintainer) readLedger(ctx context.Context) error {
	ledger, err := m.fetchLedger(ctx)
	if err == nil {
		m.ledger = ledger
	}
	return err
}

// mustStore reports whether the decision changes the ledger. A cluster that does not use permits gets none.
func (m *maintainer) mustStore(d *decision) bool {
	if m.ledger.unusable != "" {
		return false
	}
	if m.ledger.object == nil {
		return len(d.Ledger.Permits) > 0 || d.Ledger.Off != "" && !m.access.uninstalling && (len(m.policyObjects) > 0 || len(d.Standings) > 0)
	}
	return !equality.Semantic.DeepEqual(m.ledger.object.Spec, d.Ledger)
}

func (m *maintainer) writeLedger(ctx context.Context, spec statev1alpha1.PermitLedgerSpec) (err error) {
	ledger := &statev1alpha1.PermitLedger{ObjectMeta: metav1.ObjectMeta{Name: statev1alpha1.LedgerName}, Spec: spec}
	if m.ledger.object == nil {
		ledger, err = tolerant.Ledgers(m.own).Create(ctx, ledger, metav1.CreateOptions{})
	} else {
		ledger.ObjectMeta = m.ledger.object.ObjectMeta
		ledger, err = tolerant.Ledgers(m.own).Update(ctx, ledger, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing the PermitLedger: %w", err)
	}
	m.ledger.object = ledger
	return nil
}

type namedRelease struct {
	name string
	inputs.Release
}

// answerGrants copies the ledger's grants into the releases, from which replicas serve them.
func (m *maintainer) answerGrants(ctx context.Context, d *decision) error {
	var errs []error
	for _, component := range m.view.Components() {
		if err := m.answer(ctx, namedRelease{component, m.view.Release(component)}, d); err != nil {
			errs = append(errs, fmt.Errorf("serving the permits of %s: %w", component, err))
		}
	}
	return errors.Join(errs...)
}

func (m *maintainer) answer(ctx context.Context, release namedRelease, d *decision) error {
	if release.Release.Release == nil {
		return nil
	}
	permits := maintenance.Answer(release.name, release.Spec.Permits, &d.Ledger, func(id statev1alpha1.NodeID) *maintenance.Node {
		if o := d.objects[id]; o != nil {
			return m.withComponents(o, release)
		}
		return nil
	})
	if maps.Equal(permits, release.Spec.Permits) {
		return nil
	}
	// The ledger must be no older than the release, or an offer could be answered twice.
	switch current, err := m.fetchLedger(ctx); {
	case err != nil:
		return err
	case current.unusable != "" || !equality.Semantic.DeepEqual(current.spec().Permits, d.Ledger.Permits):
		m.wake()
		return nil
	}
	spec := *release.Spec
	spec.Permits, spec.FormatVersion = permits, statev1alpha1.ReleaseFormatVersion
	if err := m.writeRelease(ctx, release.name, release.Stored, &spec); err != nil {
		return err
	}
	if stored := m.view.Release(release.name); stored.Release != nil && len(permits) > 0 && len(stored.Spec.Permits) == 0 {
		return errors.New("the CRD of ComponentReleases is too old to hold permits; apply the current CRDs")
	}
	return nil
}
