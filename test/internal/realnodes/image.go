package realnodes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/test/harness"
)

const (
	// imagePrefix is what a container runtime puts before a name without a registry.
	imagePrefix  = "docker.io/library/"
	pauseImage   = imagePrefix + "pause:local"
	pauseArchive = "/opt/pause.tar"
	importImage  = "ctr --namespace=k8s.io images import "
)

// buildahEnvironment keeps buildah's storage in dir, and needs no kernel features.
func buildahEnvironment(dir string) ([]string, error) {
	config := filepath.Join(dir, "storage.conf")
	text := fmt.Appendf(nil, "[storage]\ndriver = \"vfs\"\ngraphroot = %q\nrunroot = %q\n", filepath.Join(dir, "images"), filepath.Join(dir, "images-run"))
	return append(os.Environ(), "CONTAINERS_STORAGE_CONF="+config, "BUILDAH_ISOLATION=chroot"), os.WriteFile(config, text, 0o600)
}

// buildImage runs `make image` in a source tree, and returns the path of an archive
// of the image nodeconfig:<tag>.
func (c *Cluster) buildImage(source, tag string, makeArgs ...string) string {
	c.t.Helper()
	progress("Building the image nodeconfig:%s", tag)
	environment, err := buildahEnvironment(c.path())
	require.NoError(c.t, err)
	name, archive := imagePrefix+"nodeconfig:"+tag, filepath.Join(c.t.TempDir(), "image.tar")
	for _, command := range []*exec.Cmd{
		exec.Command("make", append([]string{"image", "BUILDER=buildah"}, makeArgs...)...),
		exec.Command("buildah", "push", name, "docker-archive:"+archive+":"+name),
	} {
		command.Dir, command.Env = source, environment
		require.NoError(c.t, runLogged(command))
	}
	return archive
}

// buildCurrentImage builds the image under the name that `make image` gives it.
func (c *Cluster) buildCurrentImage() string { return c.buildImage(harness.Path(c.t), "dev") }

// LoadImage builds the image of another source tree, and gives it to every node as nodeconfig:<tag>.
func (c *Cluster) LoadImage(source, tag string) {
	c.t.Helper()
	c.importImage(c.buildImage(source, tag, "IMAGE="+imagePrefix+"nodeconfig:"+tag))
}

// LoadRelease runs `make dist` for the nodes' platform, and gives its image to every
// node. It returns the directory of the release's files.
func (c *Cluster) LoadRelease(version string) string {
	c.t.Helper()
	progress("Making the release %s", version)
	dir := c.t.TempDir()
	c.exec("make", "dist", "VERSION="+version, "PLATFORMS=linux/amd64", "ARGS=--output="+dir)
	c.importImage(filepath.Join(dir, "nodeconfig-image-"+version+"-linux-amd64.tar"))
	return dir
}

func (c *Cluster) importImage(archive string) {
	c.t.Helper()
	progress("Loading the image")
	c.OnEveryNode(func(n *Node) error { return n.feed(archive, importImage+"-") })
}
