package doctor

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

// Status says how a finding matters.
type Status string

// Only a Problem means that something does not work.
const (
	OK      Status = "OK"
	Warning Status = "Warning"
	Problem Status = "Problem"
	Skipped Status = "Skipped"
)

// Finding is one result of a check.
type Finding struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	// Remedy is empty only if the status is OK.
	Remedy string `json:"remedy,omitempty"`
}

// Report has the findings of all checks. Its JSON form is the output of doctor.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Count returns how many findings have the status.
func (r *Report) Count(status Status) (n int) {
	for _, finding := range r.Findings {
		if finding.Status == status {
			n++
		}
	}
	return n
}

// Print writes the report as text.
func (r *Report) Print(out *terminal.Printer) {
	styles := map[Status]terminal.Style{Warning: terminal.Yellow, Problem: terminal.Red}
	for _, f := range r.Findings {
		prefix := terminal.Pad(f.Check, 14) + terminal.Pad(string(f.Status), 9)
		out.Text(styles[f.Status], prefix, "%s", f.Message)
		if f.Remedy != "" {
			out.Text(terminal.Plain, strings.Repeat(" ", len(prefix)), "Remedy: %s", f.Remedy)
		}
	}
	out.Gap()
	out.Text(terminal.Plain, "", "%s, %s, %d skipped.", terminal.Count(r.Count(Problem), "problem"), terminal.Count(r.Count(Warning), "warning"), r.Count(Skipped))
}

// findings collects those of one check.
type findings struct {
	check string
	all   []Finding
}

func (f *findings) add(status Status, remedy, format string, args ...any) {
	f.all = append(f.all, Finding{f.check, status, fmt.Sprintf(format, args...), remedy})
}

func (f *findings) ok(format string, args ...any) { f.add(OK, "", format, args...) }

// failed records a request that got no answer about the subject.
func (f *findings) failed(subject string, err error) {
	if apierrors.IsForbidden(err) {
		f.add(Skipped, "run doctor as a cluster administrator", "you may not read %s", subject)
	} else {
		f.add(Problem, "check kube-apiserver and the connection to it, and run doctor again", "cannot read %s: %v", subject, err)
	}
}

func sample(names []string) string { return terminal.Sample(names, len(names)) }
