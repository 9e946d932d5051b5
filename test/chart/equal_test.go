package chart

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/test/harness"
)

const (
	deploymentID = "Deployment/nodeconfig-system/nodeconfig-apiserver"
	daemonSetID  = "DaemonSet/nodeconfig-agents/nodeconfig-agent"
)

func kustomize(t *testing.T, dir string) string {
	t.Helper()
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	require.NoError(t, err)
	text, err := resources.AsYaml()
	require.NoError(t, err)
	return string(text)
}

func directories(t *testing.T, parent string) (names []string) {
	entries, err := os.ReadDir(harness.Path(t, "artifacts", parent))
	require.NoError(t, err)
	require.NotEmpty(t, entries)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// assertEqual ignores only the annotation that keeps an object after an uninstall.
func assertEqual(t *testing.T, want, got objects, what string) {
	t.Helper()
	const remedy = "%s differs from the chart; run `make generate`"
	require.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)), remedy, what)
	for id, object := range got {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "helm.sh/resource-policy")
		if len(object.GetAnnotations()) == 0 {
			object.SetAnnotations(nil)
		}
		if !assert.ObjectsAreEqual(want[id].Object, object.Object) {
			assert.Equal(t, toYAML(t, want[id]), toYAML(t, object), remedy, id+" of "+what)
		}
	}
}

func toYAML(t *testing.T, object *unstructured.Unstructured) string {
	text, err := yaml.Marshal(object.Object)
	require.NoError(t, err)
	return string(text)
}

func TestChartEqualsTheInstallAndEachOverlay(t *testing.T) {
	wanted := map[string]objects{"": parse(t, kustomize(t, harness.Path(t, "artifacts", "install")))}
	for _, name := range directories(t, "overlays") {
		wanted["overlays: {"+name+": true}"] = parse(t, kustomize(t, harness.Path(t, "artifacts", "overlays", name)))
	}
	withEachHelm(t, func(t *testing.T, h helmCLI) {
		for values, want := range wanted {
			assertEqual(t, want, h.template(values), "kustomize for {"+values+"}")
		}
	})
}

// sortAdditions sorts the server's lists whose order has no meaning, and depends on the order of the overlays.
func sortAdditions(t *testing.T, all objects) objects {
	pod, _, err := unstructured.NestedFieldNoCopy(all[deploymentID].Object, "spec", "template", "spec")
	require.NoError(t, err)
	spec := pod.(map[string]any)
	container := spec["containers"].([]any)[0].(map[string]any)
	for _, list := range []any{spec["volumes"], spec["tolerations"], container["args"], container["volumeMounts"]} {
		slices.SortFunc(list.([]any), func(a, b any) int {
			first, _ := yaml.Marshal(a)
			second, _ := yaml.Marshal(b)
			return slices.Compare(first, second)
		})
	}
	return all
}

func TestChartEqualsAllOverlaysCombined(t *testing.T) {
	names := directories(t, "components")
	dir := t.TempDir()
	require.NoError(t, os.Symlink(harness.Path(t, "artifacts"), filepath.Join(dir, "artifacts")))
	kustomization := "resources: [artifacts/install]\ncomponents: [artifacts/components/" + strings.Join(names, ", artifacts/components/") + "]"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(kustomization), 0o600))
	want := sortAdditions(t, parse(t, kustomize(t, dir)))

	withEachHelm(t, func(t *testing.T, h helmCLI) {
		got := h.template("overlays: {" + strings.Join(names, ": true, ") + ": true}")
		assertEqual(t, want, sortAdditions(t, got), "kustomize with every component")
	})
}

func TestChartEqualsTheAgentsManifestsButHoldsNoConfig(t *testing.T) {
	// The two tools hash the agent's file differently.
	unhashed := func(text string) objects {
		return parse(t, regexp.MustCompile(`(?m)nodeconfig-agent-[a-z0-9]{10}$`).ReplaceAllString(text, "nodeconfig-agent-HASH"))
	}
	want := unhashed(kustomize(t, harness.Path(t, "artifacts", "install")) + "---\n" + kustomize(t, harness.Path(t, "artifacts", "agent")))
	// If a release held one of these, removing the release would change nodes.
	delete(want, "ClusterConfig//host-schema")
	delete(want, "ComponentPolicy//host")

	withEachHelm(t, func(t *testing.T, h helmCLI) {
		assertEqual(t, want, unhashed(h.run(templateArgs(t, "agent: {enabled: true}")...)), "artifacts/agent")
	})
}
