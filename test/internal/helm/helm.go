package helm

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"nodeconfig.dev/nodeconfig/internal/toolcache"
)

// Versions has one release of each supported major version.
var Versions = []string{"3.19", "4.2"}

// Fetch returns the path of a version's helm in the user's cache. It installs it from
// conda-forge the first time, or fails with toolcache.ErrNoConda.
func Fetch(ctx context.Context, version string) (string, error) {
	var output bytes.Buffer
	check := func(dir string) error {
		_, err := os.Stat(filepath.Join(dir, "helm"))
		return err
	}
	dir, err := toolcache.Ensure(ctx, filepath.Join("helm", version), check, func(prefix string) (string, error) {
		return toolcache.Conda(ctx, prefix, &output, "kubernetes-helm="+version)
	})
	if err != nil {
		return "", fmt.Errorf("fetching Helm %s: %w\n%s", version, err, &output)
	}
	return filepath.Join(dir, "helm"), nil
}

// Environment returns the variables that keep Helm's own files in dir, and away from the user's.
func Environment(dir string) []string {
	return []string{"HELM_CACHE_HOME=" + dir, "HELM_CONFIG_HOME=" + dir, "HELM_DATA_HOME=" + dir}
}
