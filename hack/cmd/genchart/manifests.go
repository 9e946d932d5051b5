package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// objects has Kubernetes objects by "Kind/namespace/name".
type objects map[string]map[string]any

// component is what a kustomize component does to the install.
type component struct {
	Objects objects           `json:"objects,omitempty"`
	Edits   map[string][]edit `json:"edits,omitempty"`
}

// manifests is everything that the chart takes from artifacts/.
type manifests struct {
	install    objects
	components map[string]component
	// overlays has the components of each overlay, and descriptions a sentence about it.
	overlays     map[string][]string
	descriptions map[string]string

	daemonSet, agentFile []byte
}

func readManifests(artifacts string) (m manifests, err error) {
	m = manifests{components: map[string]component{}, overlays: map[string][]string{}, descriptions: map[string]string{}}
	if m.daemonSet, err = os.ReadFile(filepath.Join(artifacts, "agent", "daemonset.yaml")); err != nil {
		return m, err
	}
	if m.agentFile, err = os.ReadFile(filepath.Join(artifacts, "agent", "agent.yaml")); err != nil {
		return m, err
	}
	if m.install, err = build(artifacts); err != nil {
		return m, err
	}
	entries, err := os.ReadDir(filepath.Join(artifacts, "components"))
	if err != nil {
		return m, err
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	for _, name := range names {
		if err := errors.Join(m.readComponent(artifacts, name, names), m.readOverlay(artifacts, name)); err != nil {
			return m, fmt.Errorf("component %s: %w", name, err)
		}
	}
	return m, nil
}

func (m *manifests) readComponent(artifacts, name string, all []string) error {
	alone, err := build(artifacts, name)
	if err != nil {
		return err
	}
	c, err := subtract(alone, m.install)
	if err != nil {
		return err
	}

	// A component may also edit the objects of others.
	others := slices.DeleteFunc(slices.Clone(all), func(other string) bool { return other == name })
	before, err := build(artifacts, others...)
	if err != nil {
		return err
	}
	after, err := build(artifacts, append(others, name)...)
	if err != nil {
		return err
	}
	for id := range m.install {
		delete(before, id)
	}
	last, err := subtract(after, before)
	if err != nil {
		return err
	}
	maps.Copy(c.Edits, last.Edits)
	m.components[name] = c
	return nil
}

// readOverlay treats a component that has no overlay as an overlay of its own.
func (m *manifests) readOverlay(artifacts, name string) error {
	text, err := os.ReadFile(filepath.Join(artifacts, "components", name, "kustomization.yaml"))
	if err != nil {
		return err
	}
	m.descriptions[name] = firstSentence(string(text))

	text, err = os.ReadFile(filepath.Join(artifacts, "overlays", name, "kustomization.yaml"))
	if os.IsNotExist(err) {
		m.overlays[name] = []string{name}
		return nil
	}
	if err != nil {
		return err
	}
	var overlay types.Kustomization
	if err := yaml.Unmarshal(text, &overlay); err != nil {
		return err
	}
	for _, dir := range overlay.Components {
		m.overlays[name] = append(m.overlays[name], path.Base(dir))
	}
	return nil
}

// firstSentence returns the start of the comment at the top of a YAML file.
func firstSentence(text string) string {
	var words []string
	for line := range strings.Lines(text) {
		comment, ok := strings.CutPrefix(line, "#")
		if !ok {
			break
		}
		words = append(words, strings.Fields(comment)...)
	}
	sentence, _, _ := strings.Cut(strings.Join(words, " ")+" ", ". ")
	return sentence + "."
}

// build runs kustomize on the install with these components.
func build(artifacts string, components ...string) (objects, error) {
	artifacts, err := filepath.Abs(artifacts)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "genchart-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// kustomize accepts only relative paths.
	if err := os.Symlink(artifacts, filepath.Join(dir, "artifacts")); err != nil {
		return nil, err
	}
	kustomization := types.Kustomization{Resources: []string{"artifacts/install"}}
	for _, name := range components {
		kustomization.Components = append(kustomization.Components, "artifacts/components/"+name)
	}
	if err := writeYAML(filepath.Join(dir, "kustomization.yaml"), kustomization); err != nil {
		return nil, err
	}
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	built := objects{}
	for _, r := range resources.Resources() {
		if built[r.GetKind()+"/"+r.GetNamespace()+"/"+r.GetName()], err = r.Map(); err != nil {
			return nil, err
		}
	}
	return built, nil
}
