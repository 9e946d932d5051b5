package nodeconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/apis/nodeconfig/validation"
	"nodeconfig.dev/nodeconfig/internal/fleet/reports"
	"nodeconfig.dev/nodeconfig/internal/fleet/watchcache"
)

// auditPrefix and a component's name are the key of a report's audit annotation.
const auditPrefix = "nodeconfig.dev/report."

var (
	resource = v1alpha1.Resource("nodeconfigs")
	kind     = v1alpha1.SchemeGroupVersion.WithKind("NodeConfig").GroupKind()

	errNeedsConsistentRead = errors.New("the cached NodeConfig is not enough")
)

// reportStore reads and writes the reports of one node.
type reportStore interface {
	// Cached may be out of date, and Consistent is not.
	Cached(ctx context.Context, name string) (reports.Current, error)
	Consistent(ctx context.Context, name string) (reports.Current, error)
	// NodeExists reports whether the Node has been neither deleted nor re-created.
	NodeExists(context.Context, reports.Current) bool
	// Write returns reports.ErrStale if the stored report is not the current one any more.
	Write(ctx context.Context, current reports.Current, updated *v1alpha1.NodeConfig) (*v1alpha1.NodeConfig, error)
}

type statusStorage struct {
	getter
	store reportStore
}

var (
	_ rest.Patcher             = &statusStorage{}
	_ rest.ResetFieldsStrategy = &statusStorage{}
)

// GetResetFields keeps writers from owning what a write cannot change.
func (*statusStorage) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return map[fieldpath.APIVersion]*fieldpath.Set{
		fieldpath.APIVersion(v1alpha1.SchemeGroupVersion.String()): fieldpath.NewSet(
			fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("spec"), fieldpath.MakePathOrDie("status", "conditions"),
		),
	}
}

// Update stores a report. Most writes are a plain change, for which the cached
// object is enough, because kube-apiserver refuses the write if the report is
// stale. Any other answer (an error, no change, a precondition, a dry run) could
// be wrong on a replica that lags, so it is worked out again after a consistent read.
func (s *statusStorage) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	admit rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	w := &write{store: s.store, name: name, info: info, admit: admit, dryRun: dryrun.IsDryRun(options.DryRun), driftBytes: maxStoredDriftBytes}
	attempt := w.cached
	for ctx.Err() == nil {
		result, err := attempt(ctx)
		switch {
		case errors.Is(err, errNeedsConsistentRead):
			attempt = w.consistent
		case apierrors.IsRequestEntityTooLargeError(err) && w.driftBytes > 0:
			// This cluster's etcd has a lower limit than the default. The result may fit without the drift.
			w.driftBytes = 0
		case !errors.Is(err, reports.ErrStale):
			return result, false, err
		}
	}
	return nil, false, apierrors.NewTimeoutError("other writers kept changing this node's status", 1)
}

type write struct {
	store  reportStore
	name   string
	info   rest.UpdatedObjectInfo
	admit  rest.ValidateObjectUpdateFunc
	dryRun bool
	// driftBytes is the most that the node's drift may take.
	driftBytes int
}

func (w *write) cached(ctx context.Context) (runtime.Object, error) {
	current, err := w.store.Cached(ctx, w.name)
	if err != nil || w.dryRun {
		return nil, errNeedsConsistentRead
	}
	// Patching needs no spec, which is most of the work. With no resourceVersion
	// and no real UID going in, those that come out are the client's.
	bare := *current.NodeConfig
	bare.Spec, bare.ResourceVersion, bare.UID = v1alpha1.NodeConfigSpec{}, "", "unstated"
	updated, err := w.apply(ctx, &bare, current.NodeConfig.UID)
	if err != nil || current.Unchanged(updated) {
		return nil, errNeedsConsistentRead
	}
	// A client that names no UID means the current Node, which may be newer than the cache.
	if updated.UID != current.NodeConfig.UID && !w.store.NodeExists(ctx, current) {
		return nil, errNeedsConsistentRead
	}
	annotate(ctx, current.NodeConfig, updated)
	return w.store.Write(ctx, current, updated)
}

func (w *write) consistent(ctx context.Context) (runtime.Object, error) {
	current, err := w.store.Consistent(ctx, w.name)
	if err != nil {
		return nil, err
	}
	updated, err := w.apply(ctx, current.NodeConfig, current.NodeConfig.UID)
	switch {
	case err != nil:
		return nil, err
	case current.Unchanged(updated):
		return current.NodeConfig, nil
	case w.dryRun:
		return current.DryRun(updated), nil
	}
	annotate(ctx, current.NodeConfig, updated)
	return w.store.Write(ctx, current, updated)
}

// apply returns the client's object, checked and with the server's fields set.
// Only its reports and managed fields are used.
func (w *write) apply(ctx context.Context, old *v1alpha1.NodeConfig, uid types.UID) (*v1alpha1.NodeConfig, error) {
	obj, err := updatedObject(ctx, w.info, old)
	if err != nil {
		return nil, err
	}
	updated, ok := obj.(*v1alpha1.NodeConfig)
	switch {
	case !ok:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("expected a NodeConfig, got %T", obj))
	case updated.UID != "" && updated.UID != old.UID && updated.UID != uid:
		return nil, apierrors.NewConflict(resource, w.name, fmt.Errorf(
			"metadata.uid is %s and not %s: the Node was re-created; read the NodeConfig again", uid, updated.UID))
	case updated.ResourceVersion != "" && !watchcache.SameContent(updated.ResourceVersion, old.ResourceVersion):
		return nil, apierrors.NewConflict(resource, w.name, errors.New(
			"the object has been modified; read it again, or leave metadata.resourceVersion out"))
	}
	errs := normalizeDetails(&updated.Status, field.NewPath("status"))
	errs = append(errs, validation.ValidateStatus(&updated.Status, field.NewPath("status"))...)
	errs = append(errs, metav1validation.ValidateManagedFields(updated.ManagedFields, field.NewPath("metadata", "managedFields"))...)
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(kind, w.name, errs)
	}
	for i := range updated.Status.Components {
		report := &updated.Status.Components[i]
		stamp(ctx, report, find(old, report.Name))
	}
	if errs := validateLimits(updated, old); len(errs) > 0 {
		return nil, apierrors.NewInvalid(kind, w.name, errs)
	}
	fitDrift(updated, w.driftBytes)
	if w.admit != nil {
		err = w.admit(ctx, updated, old)
	}
	return updated, err
}

func find(config *v1alpha1.NodeConfig, component string) *v1alpha1.ComponentStatus {
	i := slices.IndexFunc(config.Status.Components, func(report v1alpha1.ComponentStatus) bool { return report.Name == component })
	if i < 0 {
		return nil
	}
	return &config.Status.Components[i]
}

// stamp sets the fields that are the server's. A report that says nothing new keeps them.
func stamp(ctx context.Context, report, old *v1alpha1.ComponentStatus) {
	report.LastTransitionTime, report.ReportedBy, report.LostSince = new(metav1.Now().Rfc3339Copy()), "", nil
	if old != nil {
		report.ReportedBy, report.LostSince = old.ReportedBy, old.LostSince
		if report.Result == old.Result && report.ObservedHash == old.ObservedHash && report.ObservedAttemptID == old.ObservedAttemptID {
			report.LastTransitionTime = old.LastTransitionTime
		}
		if reports.SameJSON(report.Details, old.Details) {
			report.Details = old.Details
		}
	}
	if equality.Semantic.DeepEqual(report, old) {
		return
	}
	report.LostSince = nil // news is a sign of life
	if user, ok := request.UserFrom(ctx); ok {
		report.ReportedBy = user.GetName()
	}
}

// annotate puts each changed report into the audit log, which has its author already.
func annotate(ctx context.Context, old, updated *v1alpha1.NodeConfig) {
	for _, report := range updated.Status.Components {
		if equality.Semantic.DeepEqual(&report, find(old, report.Name)) {
			continue
		}
		text := "registered"
		if report.Result != "" {
			text = fmt.Sprintf("result=%s hash=%s attempt=%s", report.Result, report.ObservedHash, report.ObservedAttemptID)
		}
		audit.AddAuditAnnotation(ctx, auditPrefix+report.Name, text)
	}
	for _, report := range old.Status.Components {
		if find(updated, report.Name) == nil {
			audit.AddAuditAnnotation(ctx, auditPrefix+report.Name, "removed")
		}
	}
}
