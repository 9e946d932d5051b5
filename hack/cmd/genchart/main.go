// Command genchart writes the parts of the Helm chart that come from the kustomize
// manifests: its files/ directory, and the overlays in its values and their schema.
// It runs in the module's root, after the CRDs have been generated.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if err := generate("artifacts"); err != nil {
		fmt.Fprintln(os.Stderr, "genchart:", err)
		os.Exit(1)
	}
}

func generate(artifacts string) error {
	source, err := readManifests(artifacts)
	if err != nil {
		return err
	}
	chart := filepath.Join(artifacts, "chart")
	if err := writeFiles(filepath.Join(chart, "files"), source); err != nil {
		return err
	}
	if err := writeValues(filepath.Join(chart, "values.yaml"), source.descriptions); err != nil {
		return err
	}
	return writeSchema(filepath.Join(chart, "values.schema.json"), source.descriptions)
}
