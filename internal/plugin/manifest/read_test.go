package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	header = "apiVersion: config.nodeconfig.dev/v1alpha1\nkind: ClusterConfig\nmetadata: {name: a}\n"
	clean  = header + `spec:
  component: net
  config:
    "100": {mtu: 9000, up: true, id: 9007199254740993}
    "200": {mtu: 1500, up: true, id: 9007199254740993}
`
	cleanJSON = `{"apiVersion": "config.nodeconfig.dev/v1alpha1", "kind": "ClusterConfig", "metadata": {"name": "a"},
	"spec": {"component": "net", "config": {
		"100": {"mtu": 9000, "up": true, "id": 9007199254740993},
		"200": {"mtu": 1500, "up": true, "id": 9007199254740993}}}}`
	otherKinds = "apiVersion: v1\nkind: ConfigMap\ndata: {a: b, a: c}\n---\napiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n---\n"
)

func writeFiles(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o750))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func input(t *testing.T, content string) Input {
	path := filepath.Join(writeFiles(t, map[string]string{"in.yaml": content}), "in.yaml")
	return Input{Paths: []string{path}, Warn: func(format string, args ...any) { t.Errorf("warning: "+format, args...) }}
}

// specOf returns the spec of a file's only config as kube-apiserver would store it.
func specOf(t *testing.T, content string) (string, error) {
	in := input(t, content)
	in.Warn = func(format string, args ...any) {
		assert.Regexp(t, "kubectl reads (yes|this key as 100)", fmt.Sprintf(format, args...))
	}
	files, err := Read(in)
	if err != nil {
		return "", err
	}
	require.Len(t, files.Configs, 1)
	config, err := files.Configs[0].Apply(t.Context(), Replace, nil)
	if err != nil {
		return "", err
	}
	data, err := json.Marshal(config.Spec)
	return string(data), err
}

func TestEveryWayToSaveAFileGivesTheSameConfig(t *testing.T) {
	want, err := specOf(t, clean)
	require.NoError(t, err)
	require.Contains(t, want, `"id":9007199254740993`)
	require.Contains(t, want, `"canarySeconds":60`)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)

	for name, content := range map[string]string{
		"CRLF":            strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"UTF-16":          utf16,
		"no final break":  strings.TrimSpace(clean),
		"comments":        "# one\n--- # two\n" + strings.ReplaceAll(clean, "\n", " # three\n"),
		"empty documents": "---\n---\n\n---\n" + clean + "---\nnull\n---\n",
		"end marker":      clean + "...\n# done\n",
		"numeric keys":    strings.ReplaceAll(clean, `"`, ""),
		"YAML 1.1":        strings.NewReplacer("true", "yes", `"100"`, "0x64").Replace(clean),
		"anchors":         header + "spec:\n  component: net\n  config:\n    100: &l {mtu: 9000, up: true, id: 9007199254740993}\n    200: {<<: *l, mtu: 1500}\n",
		"null fields":     clean + "  priority:\n  rollout:\n",
		"exported":        strings.Replace(clean, "name: a", "name: a, namespace: x, resourceVersion: '7'", 1) + "status: {observedGeneration: 3}\n",
		"other kinds":     otherKinds + clean,
		"JSON":            cleanJSON,
		"JSON with a BOM": "\ufeff" + cleanJSON,
		"JSON stream":     `{"apiVersion": "v1", "kind": "Secret"}` + cleanJSON,
		"JSON, then YAML": `{"apiVersion": "v1", "kind": "Secret"}` + "\n---\n" + clean,
		"flow style":      strings.NewReplacer(`"`, "", "\t", " ").Replace(cleanJSON),
		"List":            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, a: 1, a: 2}\n- " + strings.ReplaceAll(clean, "\n", "\n  "),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := specOf(t, content)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		})
	}
}

func bomb() string {
	text := clean + "    l0: &l0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("    l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	return text
}

func TestBadInputNamesTheFileAndTheCause(t *testing.T) {
	for name, test := range map[string]struct{ content, message string }{
		"misspelt field":    {clean + "  prority: 1\n", `in.yaml:1: ClusterConfig a: unknown field "spec.prority"; the fields there are component, config,`},
		"misspelt metadata": {strings.Replace(clean, "name:", "nome:", 1), `unknown field "metadata.nome"`},
		"misspelt kind":     {strings.Replace(clean, "ClusterConfig", "ClusterConfg", 1), `there is no kind "ClusterConfg"`},
		"wrong group":       {strings.Replace(clean, "config.nodeconfig.dev", "nodeconfig.dev", 1), "write apiVersion: config.nodeconfig.dev/v1alpha1"},
		"no kind":           {strings.Replace(clean, "kind", "knd", 1), `the field "kind" is missing`},
		"duplicate":         {otherKinds + clean + "  component: b\n", `in.yaml:16: ClusterConfig a: duplicate key "spec.component"`},
		"duplicate number":  {clean + "    0x64: 1\n", `in.yaml:9: ClusterConfig a: duplicate key "spec.config.100"`},
		"duplicate in JSON": {strings.Replace(cleanJSON, `"200"`, `"100"`, 1), `duplicate key "spec.config.100"`},
		"duplicate in List": {`{"apiVersion": "v1", "kind": "List", "items": [` + strings.Replace(cleanJSON, `"200"`, `"100"`, 1) + "]}", `duplicate key "spec.config.100"`},
		"no separator":      {clean + "apiVersion: v1\nkind: Secret\n", `duplicate key "apiVersion"`},
		"CR alone":          {strings.ReplaceAll(clean+"---\n"+clean, "\n", "\r"), "end lines with LF or CRLF"},
		"YAML syntax":       {otherKinds + clean + "\tx: 1\n", "in.yaml: yaml: line 16"},
		"JSON syntax":       {cleanJSON[:len(cleanJSON)-1], "in.yaml:4: not valid JSON"},
		"not an object":     {"- a\n", "not a Kubernetes object"},
		"empty selector":    {clean + "  nodeSelector: {}\n", "put labels under matchLabels"},
		"bare selector":     {clean + "  nodeSelector:\n", "spec.nodeSelector has no value, so it would exclude no node; fill it in"},
		"null names":        {clean + "  nodeNames: null\n", "spec.nodeNames has no value"},
		"unquoted label":    {clean + "  nodeSelector: {matchLabels: {gpu: yes}}\n", "put quotes around it"},
		"nested aliases":    {bomb(), "aliases expand to more than 8 MiB"},
		"long aliases":      {clean + "    s: &s " + strings.Repeat("x", 1<<16) + "\n    l: [" + strings.Repeat("*s, ", 1<<14) + "]\n", "aliases expand"},
		"circular alias":    {clean + "    s: &s [*s]\n", "aliases expand"},
		"too large":         {strings.Repeat("#", maxConfigFileBytes+1), "larger than 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := specOf(t, test.content)
			require.ErrorContains(t, err, "in.yaml")
			assert.ErrorContains(t, err, test.message)
		})
	}
}

func TestDirectoriesAreReadAsKubectlReadsThem(t *testing.T) {
	named := func(name string) string { return strings.Replace(clean, "name: a", "name: "+name, 1) }
	dir := writeFiles(t, map[string]string{"2.yml": named("two"), "1.yaml": named("one"), "README.md": "text", "sub/3.yaml": named("three")})
	names := func(in Input) (names []string) {
		files, err := Read(in)
		require.NoError(t, err)
		for _, config := range files.Configs {
			names = append(names, config.Name())
		}
		return names
	}
	assert.Equal(t, []string{"one", "two"}, names(Input{Paths: []string{dir}}))
	assert.Equal(t, []string{"one", "two", "three"}, names(Input{Paths: []string{dir}, Recursive: true}))
	assert.Equal(t, []string{"two", "a"}, names(Input{Paths: []string{filepath.Join(dir, "*.yml"), "-"}, Stdin: strings.NewReader(clean)}))
}

func TestKustomizeObeysTheLimits(t *testing.T) {
	_, err := Read(Input{Kustomize: writeFiles(t, map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": bomb()})})
	assert.ErrorIs(t, err, errAliases)
}

func TestKustomizeFailureOnANumericKeySaysToQuoteIt(t *testing.T) {
	files := map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": strings.ReplaceAll(clean, `"`, "")}
	var warnings string
	_, err := Read(Input{Kustomize: writeFiles(t, files), Warn: func(format string, args ...any) { warnings += fmt.Sprintf(format, args...) }})
	assert.Contains(t, warnings, `a.yaml:7: ClusterConfig a: spec.config.100: kustomize cannot read this key; write "100"`)
	assert.ErrorContains(t, err, "put quotes around keys")
}

func TestNodesComeFromAnyKindOfList(t *testing.T) {
	const node = "{apiVersion: v1, kind: Node, metadata: {name: one}}"
	for _, content := range []string{
		node,
		"apiVersion: v1\nkind: List\nitems: [" + node + ", {apiVersion: v1, kind: Service}]",
		`{"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "one"}}]}`,
	} {
		nodes, _, err := ReadNodes(input(t, content))
		require.NoError(t, err)
		require.Len(t, nodes, 1)
		assert.Equal(t, "one", nodes[0].Name)
	}
	for content, message := range map[string]string{
		clean:                   "there is no Node",
		node + "\n---\n" + node: "it appears twice",
		strings.Replace(node, "one", "one, lables: {}", 1):        `unknown field "metadata.lables"`,
		strings.Replace(node, "one", "one, labels: {rack: 7}", 1): "put quotes around",
	} {
		_, _, err := ReadNodes(input(t, content))
		assert.ErrorContains(t, err, message)
	}
}
