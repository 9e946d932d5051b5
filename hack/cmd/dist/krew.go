package main

import (
	"io"
	"strings"

	"sigs.k8s.io/yaml"
)

// writeKrewManifest names the plugin's archives, which must have been written.
func (r *release) writeKrewManifest(w io.Writer) error {
	type object = map[string]any
	var platforms []object
	for _, p := range r.platforms {
		archive := r.pluginArchive(p)
		platforms = append(platforms, object{
			"selector": object{"matchLabels": object{"os": p.os, "arch": p.arch}},
			"uri":      strings.TrimSuffix(r.url, "/") + "/" + archive,
			"sha256":   r.sums[archive],
			"bin":      p.plugin(),
		})
	}
	text, err := yaml.Marshal(object{
		"apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
		"kind":       "Plugin",
		"metadata":   object{"name": "nodeconfig"},
		"spec": object{
			"version":          "v" + r.semanticVersion(),
			"shortDescription": "Preview, explain and steer node configuration",
			"description":      "Shows what a change to nodeconfig's ClusterConfigs will do, why a node has a value, and how a rollout is going.\n",
			"platforms":        platforms,
		},
	})
	if err != nil {
		return err
	}
	_, err = w.Write(text)
	return err
}
