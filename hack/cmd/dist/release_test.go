package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/test/harness"
)

// buildText stands in for the compiler. Each program's content names it and its platform.
func buildText(p platform, _, dir string) error {
	for _, source := range p.packages() {
		name := path.Base(source)
		if p.os == "windows" {
			name += ".exe"
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name+" "+p.String()), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func newRelease(t *testing.T, platforms ...platform) *release {
	return &release{
		source: harness.Path(t), output: t.TempDir(), version: "v1.2.3", repository: "registry.example.com/nodeconfig",
		url: "https://example.com/v1.2.3/", platforms: platforms, build: buildText, progress: io.Discard,
	}
}

func read(t *testing.T, r *release, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(r.output, name))
	require.NoError(t, err)
	return content
}

func untar(t *testing.T, archive io.Reader) tree {
	files, reader := tree{}, tar.NewReader(archive)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, err)
		files[header.Name] = entry{content, header.FileInfo().Mode()}
	}
}

func untarGz(t *testing.T, archive []byte) tree {
	reader, err := gzip.NewReader(bytes.NewReader(archive))
	require.NoError(t, err)
	return untar(t, reader)
}

func TestEveryFileHasItsChecksumAndCanBeReproduced(t *testing.T) {
	r, again := newRelease(t, allPlatforms...), newRelease(t, allPlatforms...)
	require.NoError(t, errors.Join(r.make(), again.make()))
	var want strings.Builder
	for _, name := range []string{
		"kubectl-nodeconfig-v1.2.3-darwin-amd64.tar.gz", "kubectl-nodeconfig-v1.2.3-darwin-arm64.tar.gz",
		"kubectl-nodeconfig-v1.2.3-linux-amd64.tar.gz", "kubectl-nodeconfig-v1.2.3-linux-arm64.tar.gz", "kubectl-nodeconfig-v1.2.3-windows-amd64.zip",
		"nodeconfig-1.2.3.tgz", "nodeconfig-image-v1.2.3-linux-amd64.tar", "nodeconfig-image-v1.2.3-linux-arm64.tar",
		"nodeconfig-v1.2.3-linux-amd64.tar.gz", "nodeconfig-v1.2.3-linux-arm64.tar.gz", "nodeconfig.yaml",
	} {
		fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256(read(t, r, name)), name)
	}
	assert.Equal(t, want.String(), string(read(t, r, "SHA256SUMS")))
	assert.Equal(t, want.String(), string(read(t, again, "SHA256SUMS")))
}

func TestLinuxArchiveHasProgramsManifestsAndDocs(t *testing.T) {
	r := newRelease(t, platform{"linux", "arm64"})
	require.NoError(t, r.make())
	const root = "nodeconfig-v1.2.3-linux-arm64"
	files := untarGz(t, read(t, r, root+".tar.gz"))
	for _, name := range []string{pluginName, serverName, agentName, "sandbox"} {
		assert.Equal(t, entry{[]byte(name + " linux/arm64"), 0o755}, files[root+"/bin/"+name])
	}
	for _, name := range []string{"README.md", "Dockerfile", "docs/install.md", "artifacts/chart/Chart.yaml", "artifacts/examples/go-agent/main.go"} {
		assert.EqualValues(t, 0o644, files[root+"/"+name].mode, name)
	}
	assert.NotContains(t, slices.Collect(maps.Keys(files)), root+"/artifacts/embed.go")
}

func TestKrewManifestLeadsToEachPlatformsPlugin(t *testing.T) {
	r := newRelease(t, allPlatforms...)
	require.NoError(t, r.make())
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []struct {
				URI, SHA256, Bin string
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(read(t, r, "nodeconfig.yaml"), &manifest))
	assert.Equal(t, "v1.2.3", manifest.Spec.Version)
	require.Len(t, manifest.Spec.Platforms, len(allPlatforms))
	for _, p := range manifest.Spec.Platforms {
		archive := read(t, r, strings.TrimPrefix(p.URI, "https://example.com/v1.2.3/"))
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(archive)), p.SHA256)
		var program []byte
		if labels := p.Selector.MatchLabels; labels.OS == "windows" {
			reader, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
			require.NoError(t, err)
			program, err = fs.ReadFile(reader, p.Bin)
			require.NoError(t, err)
		} else {
			program = untarGz(t, archive)[p.Bin].content
		}
		assert.Equal(t, p.Bin+" "+p.Selector.MatchLabels.OS+"/"+p.Selector.MatchLabels.Arch, string(program))
	}
}

func TestImageIsWhatTheDockerfileBuilds(t *testing.T) {
	r := newRelease(t, platform{"linux", "arm64"})
	r.repository = "nodeconfig"
	require.NoError(t, r.make())
	const archive = "nodeconfig-image-v1.2.3-linux-arm64.tar"
	assert.Contains(t, string(untar(t, bytes.NewReader(read(t, r, archive)))["manifest.json"].content), `"RepoTags":["docker.io/library/nodeconfig:v1.2.3"]`)
	image, err := tarball.ImageFromPath(filepath.Join(r.output, archive), nil)
	require.NoError(t, err)
	config, err := image.ConfigFile()
	require.NoError(t, err)
	assert.Equal(t, "linux/arm64", config.Platform().String())

	var programs []string
	for name, e := range untar(t, mutate.Extract(image)) {
		assert.EqualValues(t, 0o755, e.mode.Perm(), name)
		if program, ok := strings.CutPrefix(name, "usr/local/bin/"); ok && !e.mode.IsDir() {
			assert.Equal(t, program+" linux/arm64", string(e.content))
			programs = append(programs, "bin/"+program)
		}
	}
	slices.Sort(programs)
	slices.Reverse(programs)
	dockerfile, err := os.ReadFile(harness.Path(t, "Dockerfile"))
	require.NoError(t, err)
	_, instructions, _ := strings.Cut(string(dockerfile), "FROM scratch\n")
	assert.Equal(t, instructions, fmt.Sprintf("COPY %s /usr/local/bin/\nENV %s\nUSER %s\nENTRYPOINT %q\n",
		strings.Join(programs, " "), strings.Join(config.Config.Env, " "), config.Config.User, config.Config.Entrypoint))
}

func TestBadInputIsNamedBeforeAnythingIsBuilt(t *testing.T) {
	_, err := parsePlatforms([]string{"linux/amd64", "linux-arm64"})
	assert.ErrorContains(t, err, `unknown platform "linux-arm64"; choose from [linux/amd64 `)

	r := newRelease(t, allPlatforms...)
	r.build = nil
	r.version = "release/1"
	assert.ErrorContains(t, r.make(), `the version "release/1" cannot be an image's tag`)
	r.version, r.repository = "v1", "nodeconfig:v1"
	assert.ErrorContains(t, r.make(), `the repository "nodeconfig:v1" must be an image's name without a tag`)
}
