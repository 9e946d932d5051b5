package tolerant

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
)

// recordsPerPage keeps a page of full records at a few megabytes.
const recordsPerPage = 100

// RecordLister lists HistoryRecords.
type RecordLister interface {
	List(context.Context, metav1.ListOptions) (*statev1alpha1.HistoryRecordList, error)
}

// EachRecord visits the HistoryRecords in order, until visit returns false or an error.
// It holds one page at a time. An undecodable record comes with an empty spec.
func EachRecord(ctx context.Context, client RecordLister, visit func(*statev1alpha1.HistoryRecord) (more bool, err error)) error {
	options := metav1.ListOptions{Limit: recordsPerPage}
	for {
		page, err := client.List(ctx, options)
		if err != nil {
			return fmt.Errorf("listing historyrecords: %w", err)
		}
		for i := range page.Items {
			record := &page.Items[i]
			if DecodeError(record) != nil {
				record.Spec = statev1alpha1.HistoryRecordSpec{}
			}
			if more, err := visit(record); !more || err != nil {
				return err
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return nil
		}
	}
}
