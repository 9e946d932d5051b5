package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const imageBin = "usr/local/bin"

// imageTag returns the image's full name. A kubelet looks for a short name under
// docker.io, but podman would load it under localhost.
func (r *release) imageTag() (name.Tag, error) {
	tag, err := name.NewTag(r.repository + ":" + r.version)
	if err != nil {
		return tag, fmt.Errorf("the repository %q must be an image's name without a tag: %w", r.repository, err)
	}
	if tag.RegistryStr() == name.DefaultRegistry {
		return name.NewTag("docker.io/" + tag.RepositoryStr() + ":" + r.version)
	}
	return tag, nil
}

// writeImage writes what the Dockerfile builds, in the format of `docker save`.
func (r *release) writeImage(w io.Writer, p platform, bin string) error {
	// Without these entries, the directories' mode would be up to the container runtime.
	directory := entry{mode: fs.ModeDir | 0o755}
	files := tree{"usr/": directory, "usr/local/": directory, imageBin + "/": directory}
	for _, program := range []string{serverName, agentName} {
		if err := files.add(imageBin+"/"+program, filepath.Join(bin, program), nil); err != nil {
			return err
		}
	}
	var compressed bytes.Buffer
	if err := files.writeTarGz(&compressed); err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil })
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: modified}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Env:        []string{"PATH=/" + imageBin},
			User:       "65532:65532",
			Entrypoint: []string{"/" + imageBin + "/" + serverName},
			Labels:     map[string]string{"org.opencontainers.image.version": r.version},
		},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	tag, err := r.imageTag()
	if err != nil {
		return err
	}
	return tarball.Write(tag, image, w)
}
