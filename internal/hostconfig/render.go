package hostconfig

import (
	"cmp"
	"fmt"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

var configFields = []string{"observe", "files", "directories", "sysctls", "modules", "units", "checks"}

// renderer is the state of one rendering.
type renderer struct {
	Inputs
	host Host
	// observe is the default of each resource.
	observe bool
	budget  textformat.Budget
	// claims has what is at each path so far.
	claims map[string]claim
	// fileCount and totalBytes are what counts toward maxFiles and maxTotalBytes so far.
	fileCount, totalBytes int
}

// Render validates a config, which is a JSON object, and renders its files. Equal
// arguments give an equal result. The error names the first wrong field and the remedy.
// It may quote the config, but never a secret.
func Render(config []byte, in Inputs) (*Host, error) {
	if len(config) > maxConfigBytes {
		return nil, fmt.Errorf("the config is larger than %d MiB; split the component", maxConfigBytes>>20)
	}
	decoded, err := textformat.Decode(config)
	if err != nil {
		return nil, fmt.Errorf("the config is not a JSON object: %w", err)
	}
	root := value{raw: decoded, firstErr: &err}
	root.only(configFields)
	root.get("files").atMost(maxFiles)
	for _, kind := range []string{"directories", "sysctls", "modules", "units"} {
		root.get(kind).atMost(maxResources)
	}
	root.get("checks").atMost(maxChecks)

	r := &renderer{Inputs: in, observe: root.get("observe").boolean(), claims: map[string]claim{}}
	// Generated files come first, so that an error is about the file that the user can rename.
	r.sysctls(root.get("sysctls"))
	r.modules(root.get("modules"))
	r.units(root.get("units"))
	r.files(root.get("files"))
	r.directories(root.get("directories"))
	r.checks(root.get("checks"))
	r.checkParents()
	if err != nil {
		return nil, shortened(err)
	}
	slices.SortFunc(r.host.Files, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	return &r.host, nil
}

// Resembles reports whether a config has the outline of a host config: only its
// top-level fields, each with the right type. It need not be valid.
func Resembles(config []byte) bool {
	decoded, err := textformat.Decode(config)
	root := value{raw: decoded, firstErr: &err}
	root.only(configFields)
	for _, name := range configFields {
		if name == "observe" {
			root.get(name).boolean()
		} else {
			as[map[string]any](root.get(name), "a map")
		}
	}
	return err == nil
}

// UsesNodeName reports whether the outcome of Render can depend on Inputs.NodeName.
func UsesNodeName(config []byte) bool {
	decoded, err := textformat.Decode(config)
	for _, file := range (value{raw: decoded, firstErr: &err}).get("files").entries() {
		if text, ok := file.get("template").raw.(string); ok && (fileTemplate{Text: text}).MayRead("NodeName") {
			return true
		}
	}
	return false
}
