package chart

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"nodeconfig.dev/nodeconfig/internal/toolcache"
	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/helm"
)

// helmCLI runs one version of Helm.
type helmCLI struct {
	t       *testing.T
	program string
	// kubeconfig is an empty file unless the test sets it.
	kubeconfig string
}

func withEachHelm(t *testing.T, test func(*testing.T, helmCLI)) {
	for _, version := range helm.Versions {
		t.Run("helm "+version, func(t *testing.T) {
			program, err := helm.Fetch(t.Context(), version)
			if errors.Is(err, toolcache.ErrNoConda) {
				harness.Missing(t, "%v", err)
			}
			require.NoError(t, err)
			test(t, helmCLI{t: t, program: program, kubeconfig: os.DevNull})
		})
	}
}

func (h helmCLI) try(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	command := exec.CommandContext(h.t.Context(), h.program, append([]string{"--namespace=kube-system", "--kubeconfig=" + h.kubeconfig}, args...)...)
	dir := h.t.TempDir()
	command.Env = append(append(os.Environ(), helm.Environment(dir)...), "KUBECACHEDIR="+dir)
	command.Stdout, command.Stderr = &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

func (h helmCLI) run(args ...string) string {
	h.t.Helper()
	stdout, stderr, err := h.try(args...)
	require.NoError(h.t, err, "helm %q\n%s", args, stderr)
	return stdout
}

// templateArgs renders the shipped chart with the values, which are in YAML.
func templateArgs(t *testing.T, values string) []string {
	file := filepath.Join(t.TempDir(), "values.yaml")
	require.NoError(t, os.WriteFile(file, []byte(values), 0o600))
	return []string{"template", "nodeconfig", harness.Path(t, "artifacts", "chart"), "--kube-version=1.32.0", "--values=" + file}
}

func (h helmCLI) template(values string) objects {
	h.t.Helper()
	return parse(h.t, h.run(templateArgs(h.t, values)...))
}

// objects has Kubernetes objects by "Kind/namespace/name".
type objects map[string]*unstructured.Unstructured

func parse(t *testing.T, documents string) objects {
	t.Helper()
	parsed := objects{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return parsed
		}
		require.NoError(t, err)
		if object.Object != nil {
			id := object.GetKind() + "/" + object.GetNamespace() + "/" + object.GetName()
			require.Nil(t, parsed[id], "%s appears twice", id)
			parsed[id] = object
		}
	}
}

func as[T any](t *testing.T, all objects, id string) (typed T) {
	t.Helper()
	require.NotNil(t, all[id], "there is no %s", id)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[id].Object, &typed, true))
	return typed
}
