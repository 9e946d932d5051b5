package component

import (
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// The size limits of a message's parts, in bytes.
const (
	maxDetail = 560
	maxNote   = 240
)

// report is a function of the saved state alone, so a restart never changes it.
func report(name string, s state.Component) v1alpha1.ComponentStatus {
	outcome := s.Outcome
	if outcome.Hash == "" {
		return v1alpha1.ComponentStatus{Name: name, Needs: s.Needs, ObservedPermitID: s.FinishedPermit}
	}
	status := v1alpha1.ComponentStatus{
		Name:              name,
		ObservedHash:      outcome.Hash,
		ObservedAttemptID: outcome.AttemptID,
		Result:            v1alpha1.ResultApplied,
		Reason:            outcome.Reason,
		BootID:            outcome.BootID,
		Needs:             s.Needs,
		ObservedPermitID:  s.FinishedPermit,
	}
	if s.PartiallyApplied == nil && s.RestoreError == "" {
		status.AppliedHash = s.LastGood.Hash
	}
	if s.Details != nil {
		status.Details = &runtime.RawExtension{Raw: s.Details}
	}

	status.Repairs = s.Repairs
	if s.Compared {
		var differences []v1alpha1.Difference
		for _, difference := range s.Drift {
			differences = append(differences, v1alpha1.Difference(difference))
		}
		status.SetDifferences(differences)
	}

	var parts []string
	switch {
	case outcome.Detail != "":
		parts = append(parts, outcome.Summary+": "+outcome.Detail)
	case outcome.Reason != "":
		parts = append(parts, outcome.Summary)
	case len(s.LastGood.PreexistingFailures) > 0:
		parts = append(parts, checkNames(s.LastGood.PreexistingFailures)+" failed before this config too, and did not count against it")
	}
	switch {
	case s.RestoreError != "":
		parts = append(parts, "the node could not be restored: "+s.RestoreError)
		if status.Reason == "" {
			status.Reason = handler.ReasonRestoreFailed
		}
	case s.PartiallyApplied == nil && s.LastGood.Present() && s.LastGood.Hash != outcome.Hash:
		parts = append(parts, "the node runs its last good config")
	}
	if s.Needs != nil {
		parts = append(parts, describeNeed(s.Needs))
	}
	if s.Note != "" {
		parts = append(parts, s.Note)
	}
	if s.DetailsError != "" {
		parts = append(parts, "details: "+s.DetailsError)
	}
	if status.Reason != "" {
		status.Result = v1alpha1.ResultFailed
	}
	status.Message = sanitize(strings.Join(parts, "; "), v1alpha1.MaxMessageBytes)
	return status
}

// stateDamagedReport builds on the server's entry, which is now the only record of
// what the node runs.
func (r *Runner) stateDamagedReport(want *state.Attempt, entry *v1alpha1.ComponentStatus) v1alpha1.ComponentStatus {
	status := v1alpha1.ComponentStatus{Name: r.Name}
	if entry != nil {
		status = *entry
		status.LastTransitionTime, status.ReportedBy = nil, ""
	}
	if want != nil && (want.Hash != status.ObservedHash || want.AttemptID != "") {
		status.ObservedHash, status.ObservedAttemptID = want.Hash, want.AttemptID
	}
	// The server rejects a result without an observedHash.
	if status.ObservedHash != "" {
		status.Result = v1alpha1.ResultFailed
	}
	status.Reason, status.Message, status.BootID = handler.ReasonStateDamaged, sanitize(r.stateErr.Error(), v1alpha1.MaxMessageBytes), r.BootID
	return status
}

// sanitize returns text as one line of valid UTF-8, with at most limit bytes and
// no control characters.
func sanitize(text string, limit int) string {
	text = strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r)
	}), " ")
	if len(text) > limit {
		const ellipsis = "..."
		text = strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
	}
	return text
}
