package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// agentFile is an agent's file, and the files beside it that it names.
type agentFile struct {
	content []byte
	// companions are keyed by their path relative to the file's directory.
	companions map[string]companion
	// roots are those of the host handlers, relative to an agent's directory.
	roots []string
}

type companion struct {
	content []byte
	mode    fs.FileMode
}

func readAgentFile(path string) (*agentFile, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	parsed, err := settings.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	file := &agentFile{content: content, companions: map[string]companion{}}
	for _, component := range parsed.Components {
		if component.Network != nil {
			return nil, fmt.Errorf("%s: the network handler of %s would change this machine's network; run that agent on a real node", path, component.Name)
		}
		if host := component.Host; host != nil {
			if !filepath.IsLocal(host.Root) {
				return nil, fmt.Errorf("%s: the host handler of %s would change this machine, because its root is outside the agent's own directory; "+
					"give it a relative one, such as root: host", path, component.Name)
			}
			file.roots = append(file.roots, host.Root)
		}
		for _, word := range commandWords(component) {
			_ = file.add(filepath.Dir(path), word) // Most words are not file names.
		}
		if handler := component.File; handler != nil && handler.TemplateFile != "" && !filepath.IsAbs(handler.TemplateFile) {
			if err := file.add(filepath.Dir(path), handler.TemplateFile); err != nil {
				return nil, fmt.Errorf("%s: templateFile: %w; put it in or below the directory of the agent's file, or give an absolute path", path, err)
			}
		}
	}
	return file, nil
}

func commandWords(component settings.Component) []string {
	var words []string
	if handler := component.File; handler != nil {
		words = slices.Concat(handler.Validate, handler.Reload)
	}
	if handler := component.Command; handler != nil {
		words = slices.Concat(handler.Apply, handler.Remove, handler.Details, handler.Diff)
	}
	for _, check := range component.Checks {
		words = append(words, check.Command...)
	}
	return words
}

func (f *agentFile) add(dir, name string) error {
	info, err := os.Stat(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	if !filepath.IsLocal(name) || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file within %s", name, dir)
	}
	content, err := os.ReadFile(filepath.Join(dir, name))
	if err == nil {
		f.companions[name] = companion{content, info.Mode().Perm()}
	}
	return err
}

// prepare puts the roots and the companions into an agent's working directory, where its
// relative paths start.
func (f *agentFile) prepare(dir string) error {
	for _, root := range f.roots {
		if err := os.MkdirAll(filepath.Join(dir, root), 0o700); err != nil {
			return err
		}
	}
	for name, c := range f.companions {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, c.content, c.mode); err != nil {
			return err
		}
	}
	return nil
}
