package chart

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"nodeconfig.dev/nodeconfig/test/harness"
)

func TestPackageOfMakeDistNamesItsImage(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{"v1.2.3-4-g0123456-dirty": "nodeconfig-1.2.3-4-g0123456-dirty.tgz", "0123456": "nodeconfig-0.0.0-g0123456.tgz"}
	for version := range files {
		command := exec.CommandContext(t.Context(), harness.Program(t, "dist"),
			"--platforms=none", "--version="+version, "--repository=registry.example.com/nodeconfig", "--output="+dir)
		command.Dir = harness.Path(t)
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		for version, file := range files {
			server := as[appsv1.Deployment](t, parse(t, h.run("template", filepath.Join(dir, file), "--kube-version=1.32.0")), deploymentID)
			assert.Equal(t, "registry.example.com/nodeconfig:"+version, server.Spec.Template.Spec.Containers[0].Image)
		}
	})
}
