package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const (
	pluginName = "kubectl-nodeconfig"
	serverName = "nodeconfig-apiserver"
	agentName  = "nodeconfig-agent"
)

// release says what to make.
type release struct {
	// source is the module's root, and output the directory for the files.
	source, output           string
	version, repository, url string
	platforms                []platform
	build                    func(p platform, version, dir string) error
	progress                 io.Writer

	// sums has the SHA-256 of each file that has been written, by name.
	sums map[string]string
}

// validVersion is what a file's name, a linker flag and an image's tag can all hold.
var validVersion = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$`)

func (r *release) make() error {
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("the version %q cannot be an image's tag; use letters, digits, dots, hyphens and underscores", r.version)
	}
	if _, err := r.imageTag(); err != nil {
		return err
	}
	if err := os.MkdirAll(r.output, 0o755); err != nil {
		return err
	}
	r.sums = map[string]string{}
	for _, p := range r.platforms {
		if err := r.makeFor(p); err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
	}
	if err := r.write("nodeconfig-"+r.semanticVersion()+".tgz", r.writeChart); err != nil {
		return err
	}
	if len(r.platforms) > 0 {
		// krew takes the plugin's name from this file's.
		if err := r.write("nodeconfig.yaml", r.writeKrewManifest); err != nil {
			return err
		}
	}
	return r.write("SHA256SUMS", r.writeSums)
}

func (r *release) makeFor(p platform) error {
	bin, err := os.MkdirTemp("", "nodeconfig-dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	_, _ = fmt.Fprintln(r.progress, "Building for", p)
	if err := r.build(p, r.version, bin); err != nil {
		return err
	}

	plugin := tree{}
	if err := plugin.add(p.plugin(), filepath.Join(bin, p.plugin()), nil); err != nil {
		return err
	}
	if p.os == "windows" {
		return r.write(r.pluginArchive(p), plugin.writeZip)
	}
	if err := r.write(r.pluginArchive(p), plugin.writeTarGz); err != nil || p.os != "linux" {
		return err
	}
	if err := r.write(r.stem("nodeconfig", p)+".tar.gz", func(w io.Writer) error { return r.writeEverything(w, p, bin) }); err != nil {
		return err
	}
	return r.write(r.stem("nodeconfig-image", p)+".tar", func(w io.Writer) error { return r.writeImage(w, p, bin) })
}

func (r *release) stem(prefix string, p platform) string {
	return strings.Join([]string{prefix, r.version, p.os, p.arch}, "-")
}

func (r *release) pluginArchive(p platform) string {
	if p.os == "windows" {
		return r.stem(pluginName, p) + ".zip"
	}
	return r.stem(pluginName, p) + ".tar.gz"
}

// writeEverything writes the archive of programs, manifests and docs.
func (r *release) writeEverything(w io.Writer, p platform, bin string) error {
	root := r.stem("nodeconfig", p)
	files := tree{}
	if err := files.add(root+"/bin", bin, nil); err != nil {
		return err
	}
	isModuleCode := func(name string) bool { return strings.HasSuffix(name, ".go") && !strings.Contains(name, "/examples/") }
	for _, name := range []string{"README.md", "Dockerfile", "artifacts", "docs"} {
		if err := files.add(root+"/"+name, filepath.Join(r.source, name), isModuleCode); err != nil {
			return err
		}
	}
	return files.writeTarGz(w)
}

// semanticVersion is the version as Helm and krew demand it. An untagged commit is a prerelease of 0.0.0.
func (r *release) semanticVersion() string {
	if parsed, err := version.ParseSemantic(r.version); err == nil {
		return parsed.String()
	}
	// Without the letter, a commit such as 0123456 would be a number with a leading zero.
	return "0.0.0-g" + strings.NewReplacer(".", "-", "_", "-").Replace(r.version)
}

func (r *release) write(name string, content func(io.Writer) error) error {
	path := filepath.Join(r.output, name)
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	sum := sha256.New()
	if err := content(io.MultiWriter(file, sum)); err != nil {
		_ = os.Remove(path)
		return fmt.Errorf("writing %s: %w", name, err)
	}
	r.sums[name] = fmt.Sprintf("%x", sum.Sum(nil))
	_, _ = fmt.Fprintln(r.progress, path)
	return file.Close()
}

// writeSums writes the format of sha256sum.
func (r *release) writeSums(w io.Writer) error {
	for _, name := range slices.Sorted(maps.Keys(r.sums)) {
		if _, err := fmt.Fprintf(w, "%s  %s\n", r.sums[name], name); err != nil {
			return err
		}
	}
	return nil
}
