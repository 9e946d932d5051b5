package validation

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// maxRepairs is the largest integer that a client that reads numbers as floats gets exactly.
const maxRepairs int64 = 1 << 53

// validateDrift never quotes a difference, which may hold the content of a file.
func validateDrift(report *v1alpha1.ComponentStatus, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if report.Repairs < 0 || report.Repairs > maxRepairs {
		errs = append(errs, field.Invalid(path.Child("repairs"), report.Repairs, fmt.Sprintf("must be a count from 0 to %d", maxRepairs)))
	}
	differences := report.Differences()
	if len(differences) > v1alpha1.MaxDrift {
		return append(errs, field.TooMany(path.Child("drift"), len(differences), v1alpha1.MaxDrift))
	}
	for i, difference := range differences {
		path := path.Child("drift").Index(i)
		if difference.Resource == "" {
			errs = append(errs, field.Required(path.Child("resource"), "a difference must say what differs, such as file:/etc/motd"))
		}
		limit := func(name, text string, maxBytes int) {
			if len(text) > maxBytes {
				errs = append(errs, field.TooLong(path.Child(name), "", maxBytes))
			}
		}
		limit("resource", difference.Resource, v1alpha1.MaxDriftResourceBytes)
		limit("message", difference.Message, v1alpha1.MaxDriftMessageBytes)
		limit("diff", difference.Diff, v1alpha1.MaxDriftDiffBytes)
	}
	return errs
}
