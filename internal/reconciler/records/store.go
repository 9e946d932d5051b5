package records

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

const requestTimeout = 30 * time.Second

// Client is what a Writer needs of the client of HistoryRecords.
type Client interface {
	tolerant.RecordLister
	Get(context.Context, string, metav1.GetOptions) (*statev1alpha1.HistoryRecord, error)
	Create(context.Context, *statev1alpha1.HistoryRecord, metav1.CreateOptions) (*statev1alpha1.HistoryRecord, error)
	Update(context.Context, *statev1alpha1.HistoryRecord, metav1.UpdateOptions) (*statev1alpha1.HistoryRecord, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

func (w *Writer) each(ctx context.Context, visit func(*statev1alpha1.HistoryRecord) (more bool, err error)) error {
	return tolerant.EachRecord(ctx, w.client, visit)
}

// send stores the unsent records in order.
func (w *Writer) send(ctx context.Context) error {
	for len(w.unsent) > 0 {
		record := w.unsent[0]
		if err := w.create(ctx, record); err != nil {
			return fmt.Errorf("storing HistoryRecord %s: %w", record.Name, err)
		}
		w.unsent, w.pruneDue = w.unsent[1:], w.pruneDue || record.Spec.Pruned != nil
	}
	return nil
}

func (w *Writer) create(ctx context.Context, record *statev1alpha1.HistoryRecord) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// One empty entry turns kube-apiserver's field tracking off, which saves bytes.
	record.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	_, err := w.client.Create(ctx, record, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	// An earlier try may have been stored although it failed.
	stored, err := w.client.Get(ctx, record.Name, metav1.GetOptions{})
	if err == nil && !equality.Semantic.DeepEqual(stored.Spec, record.Spec) {
		return errOtherWriter
	}
	return err
}

// prune shrinks or deletes the expired records.
func (w *Writer) prune(ctx context.Context) error {
	pruner := w.recorder.NewPruner()
	err := w.each(ctx, func(record *statev1alpha1.HistoryRecord) (bool, error) {
		if !pruner.Expired(record) {
			return false, nil
		}
		pruner.Survey(record)
		return true, nil
	})
	if err != nil {
		return err
	}
	return w.each(ctx, func(record *statev1alpha1.HistoryRecord) (bool, error) {
		if !pruner.Expired(record) {
			return false, nil
		}
		if err := w.replace(ctx, record, pruner.Remainder(record)); err != nil {
			return false, fmt.Errorf("pruning HistoryRecord %s: %w", record.Name, err)
		}
		return true, nil
	})
}

func (w *Writer) replace(ctx context.Context, record, remainder *statev1alpha1.HistoryRecord) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	switch remainder {
	case record:
		return nil
	case nil:
		err = w.client.Delete(ctx, record.Name, metav1.DeleteOptions{})
	default:
		_, err = w.client.Update(ctx, remainder, metav1.UpdateOptions{})
	}
	if err == nil {
		w.locked(func() { w.recorder.Replaced(record, remainder) })
	}
	return err
}
