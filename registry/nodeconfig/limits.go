package nodeconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/fleet/reports"
	"nodeconfig.dev/nodeconfig/internal/nesting"
)

const (
	// maxDetailsDepth is the limit that configs have too.
	maxDetailsDepth = 64
	// maxManagers allows one for each report, and leaves room for people's tools.
	maxManagers = v1alpha1.MaxReports + 16
	// maxStoredBytes leaves room for the other fields within etcd's default limit of 1.5 MiB.
	maxStoredBytes = 1 << 20
)

// validateLimits refuses a write that takes a node's reports past a limit. What
// is past one already may stay, so that one agent's report never blocks another's.
func validateLimits(updated, old *v1alpha1.NodeConfig) field.ErrorList {
	var errs field.ErrorList
	components := field.NewPath("status", "components")
	for i, report := range updated.Status.Components {
		if report.Details == nil || nesting.Depth(report.Details.Raw) <= maxDetailsDepth {
			continue
		}
		if stored := find(old, report.Name); stored == nil || !reports.SameJSON(stored.Details, report.Details) {
			errs = append(errs, field.Invalid(components.Index(i).Child("details"), field.OmitValueType{},
				fmt.Sprintf("must be nested at most %d levels deep", maxDetailsDepth)))
		}
	}
	if count := len(updated.ManagedFields); count > maxManagers && count > len(old.ManagedFields) {
		errs = append(errs, field.Forbidden(field.NewPath("metadata", "managedFields"),
			fmt.Sprintf("a node's status has at most %d field managers; use the same fieldManager for every report of a component", maxManagers)))
	}
	if size := storedSize(updated); size > maxStoredBytes && size > storedSize(old) {
		errs = append(errs, field.Forbidden(components,
			fmt.Sprintf("the details of this node's reports would take %d bytes to store, and the limit is %d MiB; send smaller details", size, maxStoredBytes>>20)))
	}
	return errs
}

// storedSize counts the details and their managed fields as kube-apiserver
// encodes them, with six bytes for a character such as "<". The other fields are
// small enough to fit in any case, or are shortened by fitDrift, so a result can
// always be reported.
func storedSize(config *v1alpha1.NodeConfig) int {
	size := 0
	for _, entry := range config.ManagedFields {
		if entry.FieldsV1 != nil {
			fields := entry.FieldsV1.GetRawBytes()
			size += encodedSize(fields) - driftOwnershipSize(fields)
		}
	}
	for _, report := range config.Status.Components {
		if report.Details != nil {
			size += encodedSize(report.Details.Raw)
		}
	}
	return size
}

// driftOwnershipSize returns the bytes of a manager's fields that name drift, repairs and
// heartbeats. If they counted, a node at the limit would refuse the first report that has one.
func driftOwnershipSize(fields []byte) int {
	size := 0
	for _, owned := range []string{`"f:drift":{},`, `"f:repairs":{},`, `"f:heartbeats":{},`} {
		// Details can have keys of these names too, but each report has only one such field.
		size += len(owned) * min(bytes.Count(fields, []byte(strings.TrimSuffix(owned, ","))), v1alpha1.MaxReports)
	}
	return size
}

func encodedSize(text []byte) int {
	var escaped bytes.Buffer
	json.HTMLEscape(&escaped, text)
	return escaped.Len()
}
