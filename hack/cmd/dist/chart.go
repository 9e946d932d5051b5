package main

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
)

// writeChart writes what `helm package` would, with this release's versions and image.
func (r *release) writeChart(w io.Writer) error {
	files := tree{}
	if err := files.add("nodeconfig", filepath.Join(r.source, "artifacts", "chart"), nil); err != nil {
		return err
	}
	// Replacing single lines keeps the comments, which `helm show values` prints.
	for _, field := range []struct{ file, key, value string }{
		{"nodeconfig/Chart.yaml", "version", r.semanticVersion()},
		{"nodeconfig/Chart.yaml", "appVersion", r.version},
		{"nodeconfig/values.yaml", "  repository", r.repository},
	} {
		line, e := regexp.MustCompile("(?m)^"+field.key+": .*$"), files[field.file]
		if found := len(line.FindAll(e.content, -1)); found != 1 {
			return fmt.Errorf("%s has %d lines that start with %q, and one is needed", field.file, found, field.key+":")
		}
		e.content = line.ReplaceAllLiteral(e.content, fmt.Appendf(nil, "%s: %q", field.key, field.value))
		files[field.file] = e
	}
	return files.writeTarGz(w)
}
