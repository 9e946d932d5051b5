package settings

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const header = "apiVersion: " + APIVersion + "\nkind: " + Kind + "\ncomponents:\n"

func full(t testing.TB) string {
	data, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	return string(data)
}

func mustParse(t *testing.T, text string) *Agent {
	t.Helper()
	agent, err := Parse([]byte(text))
	require.NoError(t, err)
	return agent
}

func TestDefaultsAreFilledIn(t *testing.T) {
	components := mustParse(t, full(t)).Components
	checks := func(component Component) map[string]int {
		retries := map[string]int{}
		for _, check := range component.Checks {
			retries[check.Name] = *check.Retries
		}
		return retries
	}
	assert.Equal(t, map[string]int{"http": 0, "tcp": 2, "tcp-2": 2, "apiServer": 2}, checks(components[0]))
	assert.Empty(t, checks(components[1]))
	assert.Equal(t, map[string]int{"interfaceUp": 2, "apiServer": 1}, checks(components[2]))
	assert.Equal(t, FormatTemplate, components[0].File.Format)
	assert.Equal(t, Mode(0o600), components[0].File.Mode)
	assert.Equal(t, Argv{"kill", "-1", "42"}, components[0].File.Reload)
	assert.Equal(t, Duration(30*time.Second), components[1].Command.Timeout)
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := full(t)
	var tree any
	require.NoError(t, yaml.Unmarshal([]byte(clean), &tree))
	asJSON, err := json.MarshalIndent(tree, "", "\t")
	require.NoError(t, err)
	asUTF16, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(byteOrderMark+clean)))
	require.NoError(t, err)

	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             byteOrderMark + clean,
		"UTF-16":          string(asUTF16),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n...\n",
		"JSON":            byteOrderMark + string(asJSON),
		"escaped JSON":    strings.NewReplacer("/", `\/`, "🚀", `\ud83d\ude80`, "é", `\u00e9`).Replace(string(asJSON)),
		"bare values":     strings.NewReplacer(`"0600"`, "0600", `"42"`, "42", `"true"`, "true", ": {}", ":").Replace(clean),
		"merge key":       strings.Replace(clean, "  refreshInterval: 10s", "  <<: [{refreshInterval: 10s}]", 1),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, mustParse(t, clean), mustParse(t, text)) })
	}
}

func TestErrorsNameTheLineAndTheFix(t *testing.T) {
	one := func(fields string) string { return header + "- name: a\n  " + fields + "\n" }
	check := func(fields string) string { return one("network: {}\n  checks:\n  - " + fields) }
	for text, want := range map[string]string{
		"":                                    "the file is empty",
		"[]":                                  "line 1: the document: must be a mapping",
		"```yaml\na: 1":                       "Markdown fence on line 1",
		"a:\u00a01\nb: 2":                     "line 1 has a no-break space",
		"a:\n\tb: 1":                          "indented with spaces",
		one("network:") + "---\na: 1":         "line 7: a second document",
		"apiVersion: v2":                      `line 1: apiVersion: this agent does not read version "v2"; write ` + APIVersion,
		header:                                "line 3: components: has 0 items",
		header + "- {name: A_b, network: {}}": `line 4: components[0].name: "A_b" is not a DNS label`,
		header + "- &a {<<: *a}":              "contains itself",

		one("name: b"):                              `line 5: components[0]: duplicate field "name", first given on line 4`,
		one("File: {}"):                             `line 5: components[0]: unknown field "File"; the fields here are name, host, file,`,
		one("checks: []"):                           "line 4: components[0]: has 0 handlers",
		one("network: {mtu: 1}"):                    "takes no fields",
		one("skipApplyOnBoot: perhaps"):             "write true or false",
		one("refreshInterval: 30"):                  "line 5: components[0].refreshInterval: \"30\" is not a positive duration",
		one("file: {path: a.conf}"):                 "line 5: components[0].file.format: cannot be inferred from the path",
		one("file: {path: a, format: json}"):        "write JSON, YAML or Template",
		one("file: {path: a, format: Template}"):    "add template or templateFile",
		one("file: {format: JSON}"):                 "file.path: names no file",
		one("file: {path: a.json, mode: 420}"):      "could be octal or decimal",
		one(`file: {path: a.json, mode: "4755"}`):   "from 0001 to 0777",
		one("file: {path: a.json, reload: a b}"):    "[sh, -c,",
		one("file: {validate: [cat, {file}]}"):      "validate[1]: must be a single value; put it in quotes",
		one("file: {path: a.json, reload: [a b]}"):  `line 5: components[0].file.reload: there is no program "a b"; put commas`,
		one("command: {remove: [a]}"):               "command.apply: is missing",
		one("command: {apply: []}"):                 "names no program",
		one("command: {apply: [ls, ~]}"):            "apply[1]: is empty",
		one("network:\n- {name: a, network: {}}"):   `line 6: components[1].name: components[0] already has the name "a"`,
		one("network:\n- {name: b, network: {}}"):   "already has the network handler",
		check("tcp: {address: localhost}"):          "line 7: components[0].checks[0].tcp.address",
		check("http: {url: 127.0.0.1/healthz}"):     "is not an HTTP URL",
		check(`interfaceUp: {names: ["eth["]}`):     "is not a glob",
		check("{apiServer: {}, command: [a]}"):      "has 2 kinds of check",
		check("{apiServer: {}, retries: -1}"):       "is negative",
		check("{apiServer: {}, retries: 1.5}"):      "is not a whole number",
		check("{name: apiServer, command: [true]}"): `another check is named "apiServer"`,

		one("file: {path: a.json}\n- {name: b, file: {path: ./a.json}}"): `already has the path "a.json"`,
	} {
		_, err := Parse([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestTemplateFileReadsLikeAnInlineTemplate(t *testing.T) {
	t.Chdir(t.TempDir())
	accept := func(FileHandler) error { return nil }
	path := filepath.Join(t.TempDir(), "agent.yaml")
	require.NoError(t, os.WriteFile(path, []byte(header+"- {name: a, file: {path: a, templateFile: a.tmpl}}"), 0o600))
	_, err := Load(path, accept)
	assert.ErrorContains(t, err, "components[0].file.templateFile: open a.tmpl")

	require.NoError(t, os.WriteFile("a.tmpl", []byte(byteOrderMark+"a\r\nb\r\n"), 0o600))
	agent, err := Load(path, accept)
	require.NoError(t, err)
	assert.Equal(t, "a\nb\n", agent.Components[0].File.Template)

	require.NoError(t, os.WriteFile("a.tmpl", make([]byte, maxFileSize+1), 0o600))
	_, err = Load(path, accept)
	assert.ErrorContains(t, err, "limit of 1 MiB")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(full(f)))
	f.Add([]byte(header + "- &a {name: a, network: }\n- {<<: *a, name: b}"))
	f.Add([]byte(`{"kind":"\ud83d\ude80\/"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		agent, err := Parse(data)
		if err != nil {
			require.NotEmpty(t, err.Error())
			return
		}
		require.NotEmpty(t, agent.Components)
		for _, component := range agent.Components {
			require.Positive(t, component.SoakInterval)
			require.True(t, component.File != nil || component.Network != nil || len(component.Command.Apply) > 0)
			for _, check := range component.Checks {
				require.Len(t, check.kinds(), 1)
				require.Positive(t, check.Timeout)
				require.GreaterOrEqual(t, *check.Retries, 0)
			}
		}
	})
}

func TestEveryDecodeErrorIsReportedWithItsOwnPath(t *testing.T) {
	_, err := Parse([]byte(header + `- {name: &n a, soakInterval: *n, command: x, checks: [{tcp: {port: 1}}, {http: [], retries: x}, {interfaceUp: {names: a}}]}`))
	assert.EqualError(t, err, strings.Join([]string{
		`line 4: components[0].soakInterval: "a" is not a positive duration; write a number and a unit, such as 30s or 500ms`,
		`line 4: components[0].command: must be a mapping; the fields here are apply, remove, details, diff, timeout`,
		`line 4: components[0].checks[0].tcp: unknown field "port"; the fields here are address`,
		`line 4: components[0].checks[1].http: must be a mapping; the fields here are url`,
		`line 4: components[0].checks[1].retries: "x" is not a whole number; write digits, without quotes`,
		`line 4: components[0].checks[2].interfaceUp.names: must be a list; start each item with "- "`,
	}, "\n"))
}

func TestErrorsAreLimitedInNumber(t *testing.T) {
	_, err := Parse([]byte(strings.Repeat("a:\n", 100_000)))
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), maxErrors)
}
