package manifest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// openConfig is six lines long, and ends within spec.config.
const openConfig = header + "spec:\n  component: net\n  config:\n"

// readWarning returns the last config's spec.config as JSON, and the warnings without the directory.
func readWarning(t *testing.T, in Input) (config string, warnings []string) {
	t.Helper()
	dir := in.Kustomize
	if dir == "" {
		dir = filepath.Dir(in.Paths[0])
	}
	in.Warn = func(format string, args ...any) {
		warnings = append(warnings, strings.TrimPrefix(fmt.Sprintf(format, args...), dir+string(filepath.Separator)))
	}
	files, err := Read(in)
	require.NoError(t, err)
	if len(files.Configs) == 0 {
		return "", warnings
	}
	data, err := json.Marshal(files.Configs[len(files.Configs)-1].source.Object["spec"].(map[string]any)["config"])
	require.NoError(t, err)
	return string(data), warnings
}

func TestValueThatChangesOnTheWayIsNamedWithWhatItBecomes(t *testing.T) {
	for written, read := range map[string]string{
		"0644": "420", "0123": "83", "0o17": "15", "089": "89", "00": "0", "-0": "0", "+49301234": "49301234",
		"1.10": "1.1", "1.0": "1", "1.": "1", ".5": "0.5", "0.12345678901234567890": "0.12345678901234568",
		"1e3": "1000", "12e03": "12000", "1.5E-2": "0.015", "1_000": "1000", "2024_01": "202401", "0x1F": "31", "0b101": "5",
		"9223372036854775808": "9223372036854776000", "100000000000000000001": "100000000000000000000",
		"yes": "true", "Y": "true", "On": "true", "NO": "false", "n": "false", "off": "false",
	} {
		config, warnings := readWarning(t, input(t, openConfig+"    a: [x, "+written+"]\n    b: '"+written+"'\n"))
		assert.Equal(t, fmt.Sprintf(`{"a":["x",%s],"b":%q}`, read, written), config)
		assert.Equal(t, []string{
			fmt.Sprintf(`in.yaml:7: ClusterConfig a: spec.config.a[1]: kubectl reads %s as %s; write %[1]q for text, or else %[2]s`, written, read),
		}, warnings)
	}
}

func TestKeyThatChangesOnTheWayIsNamedWithWhatItBecomes(t *testing.T) {
	for written, read := range map[string]string{
		"010": "8", "0x64": "100", "1.10": "1.1", "1_0": "10", "1e3": "1000", "3.14159265": "3.1415927", "on": "true", "y": "true", "No": "false", "True": "true",
	} {
		config, warnings := readWarning(t, input(t, openConfig+"    "+written+": x\n"))
		assert.Equal(t, fmt.Sprintf(`{%q:"x"}`, read), config)
		assert.Equal(t, []string{fmt.Sprintf(`in.yaml:7: ClusterConfig a: spec.config.%s: kubectl reads this key as %s; write %[1]q`, written, read)}, warnings)
	}
}

func TestTextThatArrivesAsWrittenCausesNoWarning(t *testing.T) {
	// Other readers of YAML 1.1 take the first three for numbers in base 60, but kubectl does not.
	for _, text := range []string{"22:22", "1:30:00", "190:20:30.15", "2024-01-01", "2024-01-01 10:00:00", "10.0.0.1", "1.2.3", "10Gi", "0xZZ", "yEs", "-v", "a\u00a0b"} {
		config, warnings := readWarning(t, input(t, openConfig+"    "+text+": "+text+"\n"))
		assert.Equal(t, `{"`+text+`":"`+text+`"}`, config)
		assert.Empty(t, warnings)
	}
	const inJSON = `{"apiVersion": "config.nodeconfig.dev/v1alpha1", "kind": "ClusterConfig", "metadata": {"name": "a"},
 "spec": {"component": "net", "config": {"a": 1.10, "b": null, "c": [null, 1e3], "on": "0644"}}}`
	for _, content := range []string{
		openConfig + "    100: [0, -1, 0.5, 0.0000001, 9223372036854775807, true, False, {}, '', !!str 0644, !!int 0x10]\n",
		openConfig + "    'on': \"yes\"\n    text: |\n      mode: 0644\n      batch:\n      \tx\u00a0\n    # pin: 0123\n",
		clean + "  rollout:\n  priority: null\nstatus: {observedGeneration: 010}\n",
		strings.Replace(clean, "name: a", "name: a, creationTimestamp: null", 1),
		"apiVersion: v1\nkind: Pod\nspec: {mode: 0644, a: {b: }}\n---\n" + clean,
		inJSON, "\ufeff" + inJSON, "# JSON\n---\n" + inJSON, otherKinds + inJSON,
	} {
		_, warnings := readWarning(t, input(t, content))
		assert.Empty(t, warnings, content)
	}
}

func TestMissingValuesAndOddSpacesAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		"    batch:\n\n    next: 1\n":       "7: ClusterConfig a: spec.config.batch: this key has no value, so it is dropped; write {}",
		"    a: 1\n    color: #ff0000\n":    "8: ClusterConfig a: spec.config.color: this key has no value",
		"    a: {b:1}\n":                    "7: ClusterConfig a: spec.config.a.b:1: this key has no value",
		"":                                  "6: ClusterConfig a: spec.config: this key has no value",
		"    out: null\n":                   `7: ClusterConfig a: spec.config.out: a null is dropped with its key; write {} for an empty map, "null" for text`,
		"    home: ~\n":                     `7: ClusterConfig a: spec.config.home: a null is dropped`,
		"    a:\n    - x\n    -\n    - z\n": "9: ClusterConfig a: spec.config.a[1]: this item is empty",
		"    a: [x, ~]\n":                   "7: ClusterConfig a: spec.config.a[1]: the list gets a null",
		"    a: !secret\n":                  "7: ClusterConfig a: spec.config.a: kubectl takes !secret for a YAML tag",
		"    a: &m 0644\n    b: *m\n":       "7: ClusterConfig a: spec.config.a: kubectl reads 0644 as 420",
		"    a:\n      b:\u00a01\n":         "8: ClusterConfig a: spec.config.a: a no-break space becomes part of the text",
		"    a: 1\u200b\n":                  "7: ClusterConfig a: spec.config.a: the unusual space U+200B",
		"    \u00a0\u00a0a: 1\n":            "7: ClusterConfig a: spec.config.\u00a0\u00a0a: a no-break space",
		"    a: 1\n  priority: 010\n":       "8: ClusterConfig a: spec.priority: kubectl reads 010 as 8",
		"    a: 1\n  nodeSelector:\n    matchLabels:\n      a: b\n      pool:\n": "11: ClusterConfig a: spec.nodeSelector.matchLabels.pool: this key has no value, so it is dropped; fill it in",
	} {
		_, warnings := readWarning(t, input(t, openConfig+content))
		if assert.Len(t, warnings, 1, content) {
			assert.Contains(t, warnings[0], "in.yaml:"+want)
		}
	}
}

func TestWarningsHaveTheRightLineHoweverTheFileIsSaved(t *testing.T) {
	second := strings.Replace(openConfig, "name: a", "name: b", 1) + "    batch:\n"
	content := "# first\n---\n" + openConfig + "    mode: 0644\n--- # next\n---\n" + otherKinds +
		"apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Secret, mode: 0644}\n- " + strings.ReplaceAll(second, "\n", "\n  ") + "\n---\n" +
		"apiVersion: config.nodeconfig.dev/v1alpha1\nkind: ComponentPolicy\nmetadata: {name: net}\nspec: {stages: [{name: a, waitSeconds: 0600}]}\n---\n" +
		"apiVersion: config.nodeconfig.dev/v1alpha1\nkind: MaintenancePolicy\nmetadata: {name: all}\nspec: {maxUnavailable: 010}"
	lineOf := func(text string) int { return 1 + strings.Count(content[:strings.Index(content, text)], "\n") }
	want := []string{
		fmt.Sprintf("in.yaml:%d: ClusterConfig a: spec.config.mode", lineOf("mode: 0644")),
		fmt.Sprintf("in.yaml:%d: ClusterConfig b: spec.config.batch", lineOf("batch")),
		fmt.Sprintf("in.yaml:%d: ComponentPolicy net: spec.stages[0].waitSeconds", lineOf("0600")),
		fmt.Sprintf("in.yaml:%d: MaintenancePolicy all: spec.maxUnavailable", lineOf("010")),
	}
	crlf := strings.ReplaceAll(content, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, saved := range []string{content, crlf, "\ufeff" + content, "\ufeff" + crlf, utf16} {
		_, warnings := readWarning(t, input(t, saved))
		require.Len(t, warnings, len(want))
		for i := range want {
			assert.Contains(t, warnings[i], want[i])
		}
	}
}

func TestWarningsAboutOneObjectAreLimited(t *testing.T) {
	_, warnings := readWarning(t, input(t, openConfig+"    a:\n"+strings.Repeat("    - 01\n", maxSurprises+5)))
	require.Len(t, warnings, maxSurprises+1)
	assert.Equal(t, "in.yaml:28: ClusterConfig a: and 5 more values from here on", warnings[maxSurprises])
}

func TestKustomizeWarnsByItsOwnRulesAtTheSourceLine(t *testing.T) {
	config, warnings := readWarning(t, Input{Kustomize: writeFiles(t, map[string]string{
		"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]",
		"a.yaml":             openConfig + "    mode: 0644\n    up: yes\n    day: 2024-01-01\n    old: 1\n",
		"patch.yaml":         openConfig + "    old: null\n    version: 1.10\n",
	})})
	assert.JSONEq(t, `{"mode": 420, "up": "yes", "day": "2024-01-01T00:00:00Z", "version": 1.1}`, config)
	require.Len(t, warnings, 3)
	assert.Contains(t, warnings[0], "a.yaml:7: ClusterConfig a: spec.config.mode: kustomize reads 0644 as 420")
	assert.Contains(t, warnings[1], "a.yaml:9: ClusterConfig a: spec.config.day: kustomize reads 2024-01-01 as 2024-01-01T00:00:00Z")
	assert.Contains(t, warnings[2], "patch.yaml:8: ClusterConfig a: spec.config.version: kustomize reads 1.10 as 1.1")
}

func TestLabelOfANodeThatChangesOnTheWayIsNamed(t *testing.T) {
	var warning string
	in := input(t, "apiVersion: v1\nkind: Node\nmetadata:\n  name: one\n  labels: {on: a}\n")
	in.Warn = func(format string, args ...any) { warning += fmt.Sprintf(format, args...) }
	_, _, err := ReadNodes(in)
	require.NoError(t, err)
	assert.Contains(t, warning, "in.yaml:5: Node one: metadata.labels.on: kubectl reads this key as true")
}

func TestSyntaxErrorNamesItsCause(t *testing.T) {
	const harmless = "    text: |\n      all:\n      \tmake\n      ```\n    name: \"a\u00a0b\" # c\u00a0d\n"
	for content, want := range map[string]string{
		otherKinds + openConfig + harmless + "\tx: 1\n":                             "line 19 starts with a tab; YAML is indented with spaces",
		openConfig + "    a:\n    \tb: 1\n":                                         "line 8 starts with a tab",
		"```yaml\n" + clean + "```\n":                                               "remove the Markdown fence on line 1",
		clean + "---\n" + clean + "```\n":                                           "remove the Markdown fence on line 18",
		"```json\n" + cleanJSON + "\n```\n":                                         "remove the Markdown fence on line 1",
		cleanJSON + "\n```\n":                                                       "remove the Markdown fence on line 5",
		openConfig + harmless + "    a:\u00a01\n    b: 2\n":                         "line 12 has a no-break space",
		openConfig + "    l:\n    - a: |\n        x\n      b:\u00a01\n      c: 1\n": "line 10 has a no-break space",
		openConfig + "    l:\n    - |\n      a\u00a0b\n    b:\u00a01\n    c: 1\n":   "line 10 has a no-break space",
		strings.ReplaceAll(clean, " ", "\u00a0"):                                    "line 1 has a no-break space",
		strings.Replace(cleanJSON, `"spec": `, "\"spec\":\u00a0", 1):                "line 2 has a no-break space",
		openConfig + "    a:\u20031\n    b: 2\n":                                    "line 7 has the unusual space U+2003",
		openConfig + "    a: .inf\n":                                                `in.yaml:7: spec.config.a: kubectl cannot read .inf; write ".inf"`,
		openConfig + "    null: 1\n":                                                `in.yaml:7: spec.config.null: kubectl cannot read this key; write "null"`,
		openConfig + "    18446744073709551615: 1\n":                                "in.yaml:7: spec.config.18446744073709551615: kubectl cannot read this key",
	} {
		for _, saved := range []string{content, "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")} {
			_, err := Read(input(t, saved))
			assert.ErrorContains(t, err, want, saved)
		}
	}

	_, err := Read(input(t, openConfig+harmless+"    a: [\n"))
	require.Error(t, err)
	assert.NotRegexp(t, "tab|fence|space", strings.SplitN(err.Error(), "in.yaml", 2)[1])

	_, err = Read(Input{Kustomize: writeFiles(t, map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": openConfig + "\tx: 1\n"})})
	assert.ErrorContains(t, err, "a.yaml, line 7 starts with a tab")
}
