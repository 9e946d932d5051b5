package uninstall

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/plugin/terminal"
)

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Print names each object to delete. Those within a namespace or a CRD are counted by kind.
func (p *Plan) Print(out *terminal.Printer) {
	for _, o := range p.objects {
		if p.deletesNamespace(o.Namespace) {
			continue
		}
		line := o.String()
		if slices.ContainsFunc(p.helmRecords, func(record object) bool { return record.UID == o.UID }) {
			line += ", a record of the Helm release " + o.Labels["name"]
		}
		if contents := p.contents[o.UID]; len(contents) > 0 {
			line += ", with " + countByKind(contents)
		}
		out.Text(terminal.Plain, "  ", "%s", line)
	}
	if len(p.marked) > 0 {
		out.Gap()
		out.Text(terminal.Plain, "", "It undoes its own cordons and marks of maintenance on: %s", strings.Join(p.marked, ", "))
	}
}

func countByKind(objects []object) string {
	counts := map[string]int{}
	for _, o := range objects {
		counts[o.resource.kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", kind, counts[kind]))
	}
	return strings.Join(parts, ", ")
}
