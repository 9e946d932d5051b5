package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

func (in Input) build(limit int64) ([]object, error) {
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionLegacy
	disk := &guardedDisk{FileSystem: filesys.MakeFsOnDisk(), limit: limit}
	resources, err := krusty.MakeKustomizer(options).Run(disk, in.Kustomize)
	if disk.refusal != nil {
		return nil, disk.refusal
	}
	var data []byte
	if err == nil {
		data, err = resources.AsYaml()
	}
	hint := in.inspectSources(disk.sources)
	switch {
	case err == nil:
	case strings.Contains(err.Error(), "map[interface {}]interface {}"):
		return nil, fmt.Errorf(`kustomize %s: %w; kustomize takes only text as a key, so put quotes around keys such as "100"`, in.Kustomize, err)
	default:
		return nil, withHint(fmt.Errorf("kustomize %s: %w", in.Kustomize, err), hint)
	}
	objects, err := decode("kustomize "+in.Kustomize, data, kubectl)
	for i := range objects {
		objects[i].line, objects[i].surprises = 0, nil // The user never sees the text that they refer to.
	}
	return objects, err
}

// inspectSources warns of surprises in resources and patches, because kustomize's output no
// longer shows them. It returns a hint for the first file that does not parse.
func (in Input) inspectSources(sources []source) (hint string) {
	for _, source := range sources {
		name := source.path
		if dir, err := os.Getwd(); err == nil {
			name = strings.TrimPrefix(name, dir+string(filepath.Separator))
		}
		data, err := toUTF8(source.data)
		if err != nil {
			continue
		}
		objects, err := decode(name, data, kustomize)
		if err != nil && hint == "" {
			// A kustomization or a JSON patch is no object, but is valid YAML.
			_, syntaxErr := yaml.YAMLToJSON(data)
			if found := textformat.SyntaxHint(data, 1); found != "" && (syntaxErr != nil || strings.Contains(string(data), configKind.Group)) {
				hint = "in " + name + ", " + found
			}
		}
		for i := range objects {
			if isOurs(&objects[i]) {
				in.warnOfSurprises(&objects[i])
			}
		}
	}
	return hint
}

type source struct {
	path string
	data []byte
}

// guardedDisk applies this package's limits to kustomize, which has none.
type guardedDisk struct {
	filesys.FileSystem
	limit int64
	// refusal is kept because kustomize treats some failed reads as missing files.
	refusal error
	// sources has each file that was read, once.
	sources []source
}

func (d *guardedDisk) ReadFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > d.limit {
		d.refusal = tooLarge(path, d.limit)
		return nil, d.refusal
	}
	data, err := d.FileSystem.ReadFile(path)
	if err == nil && expandsTooFar(data) {
		d.refusal = fmt.Errorf("%s: %w", path, errAliases)
		return nil, d.refusal
	}
	if err == nil && isManifestName(path) && !slices.ContainsFunc(d.sources, func(s source) bool { return s.path == path }) {
		d.sources = append(d.sources, source{path, data})
	}
	return data, err
}
