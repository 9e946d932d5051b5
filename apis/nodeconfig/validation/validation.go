// Package validation checks what agents write to a NodeConfig's status. It
// imports apimachinery and the NodeConfig types only.
package validation

import (
	"bytes"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

const maxTokenBytes = 128

var (
	// A reason ends up in Events and a token in audit annotations, so neither can be free text.
	reasonPattern = regexp.MustCompile(`^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?)?$`)
	tokenPattern  = regexp.MustCompile(`^[!-~]*$`)
)

// ValidateStatus returns what is wrong with the reports in status.
func ValidateStatus(status *v1alpha1.NodeConfigStatus, path *field.Path) field.ErrorList {
	path = path.Child("components")
	if len(status.Components) > v1alpha1.MaxReports {
		return field.ErrorList{field.TooMany(path, len(status.Components), v1alpha1.MaxReports)}
	}
	var errs field.ErrorList
	names := sets.New[string]()
	for i := range status.Components {
		report := &status.Components[i]
		if names.Has(report.Name) {
			errs = append(errs, field.Duplicate(path.Index(i).Child("name"), report.Name))
		}
		names.Insert(report.Name)
		errs = append(errs, validateReport(report, path.Index(i))...)
	}
	return errs
}

func validateReport(report *v1alpha1.ComponentStatus, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, message := range validation.IsDNS1123Label(report.Name) {
		errs = append(errs, field.Invalid(path.Child("name"), report.Name, message))
	}
	word := func(name, value string, pattern *regexp.Regexp, remedy string) {
		if len(value) > maxTokenBytes {
			errs = append(errs, field.TooLong(path.Child(name), "", maxTokenBytes))
		} else if !pattern.MatchString(value) {
			errs = append(errs, field.Invalid(path.Child(name), value, remedy))
		}
	}
	const asGiven = "must be printable ASCII without spaces; copy it as it was given"
	word("observedHash", report.ObservedHash, tokenPattern, asGiven)
	word("observedAttemptID", report.ObservedAttemptID, tokenPattern, asGiven)
	word("appliedHash", report.AppliedHash, tokenPattern, asGiven)
	word("observedPermitID", report.ObservedPermitID, tokenPattern, asGiven)
	word("bootID", report.BootID, tokenPattern, asGiven)
	word("agentVersion", report.AgentVersion, tokenPattern, "must be printable ASCII without spaces, such as v1.2.3")
	word("reason", report.Reason, reasonPattern, "must be a word in CamelCase, such as HealthCheckFailed; put the rest in message")

	if need := report.Needs; need != nil {
		word("needs.hash", need.Hash, tokenPattern, asGiven)
		if need.Hash == "" {
			errs = append(errs, field.Required(path.Child("needs", "hash"), "a need must say which hash it is about"))
		}
		if known := []v1alpha1.Disruption{v1alpha1.DisruptionDrain, v1alpha1.DisruptionReboot}; !slices.Contains(known, need.Disruption) {
			errs = append(errs, field.NotSupported(path.Child("needs", "disruption"), need.Disruption, known))
		}
	}
	switch report.Result {
	case "":
	case v1alpha1.ResultApplied, v1alpha1.ResultFailed:
		if report.ObservedHash == "" {
			errs = append(errs, field.Required(path.Child("observedHash"), "a result must say which hash it is about"))
		}
	default:
		errs = append(errs, field.NotSupported(path.Child("result"), report.Result, []v1alpha1.Result{v1alpha1.ResultApplied, v1alpha1.ResultFailed}))
	}
	if len(report.Message) > v1alpha1.MaxMessageBytes {
		errs = append(errs, field.TooLong(path.Child("message"), "", v1alpha1.MaxMessageBytes))
	}
	if details := report.Details; details != nil {
		if len(details.Raw) > v1alpha1.MaxDetailsBytes {
			errs = append(errs, field.TooLong(path.Child("details"), "", v1alpha1.MaxDetailsBytes))
		} else if !bytes.HasPrefix(details.Raw, []byte("{")) {
			errs = append(errs, field.TypeInvalid(path.Child("details"), field.OmitValueType{}, "must be a JSON object"))
		}
	}
	return append(errs, validateDrift(report, path)...)
}
