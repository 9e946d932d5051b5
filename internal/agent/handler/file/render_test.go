package file

import (
	"encoding/json"
	"os/exec"
	"strconv"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

func render(format settings.Format, text, config string) (string, error) {
	renderer, err := NewRenderer(settings.FileHandler{Format: format, Template: text})
	if err != nil {
		return "", err
	}
	data, err := renderer(handler.Request{NodeName: "node-0", Config: []byte(config)})
	return string(data), err
}

func TestNumbersAndTextArriveExactly(t *testing.T) {
	const config = `{"id":9007199254740993,"on":"yes","ratio":0.1,"round":1000000,"text":"\u003ca\u003e"}`
	for format, want := range map[settings.Format]string{
		settings.FormatJSON:     "{\n  \"id\": 9007199254740993,\n  \"on\": \"yes\",\n  \"ratio\": 0.1,\n  \"round\": 1000000,\n  \"text\": \"<a>\"\n}\n",
		settings.FormatYAML:     "id: 9007199254740993\n\"on\": \"yes\"\nratio: 0.1\nround: 1000000\ntext: <a>\n",
		settings.FormatTemplate: "9007199254740993 yes 0.1 1000000 <a> ",
	} {
		got, err := render(format, "{{ range .Config }}{{ . }} {{ end }}", config)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestYAMLMeansTheSameToReadersOfVersion11(t *testing.T) {
	const config = `{"<<":{"x":1},"d":"2001-13-45","f":1e21,"h":"=","k":[1e-7,-1.5e-7,"a = b"]}`
	const want = "d: \"2001-13-45\"\nf: 1.0e+21\nh: \"=\"\nk:\n- 1.0e-07\n- -1.5e-07\n- a = b\n\"<<\":\n  x: 1\n"
	for _, format := range []settings.Format{settings.FormatYAML, settings.FormatTemplate} {
		got, err := render(format, "{{ yaml .Config }}\n", config)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestTemplateErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n{{ tomel . }}":   `line 2 of the template: function "tomel" not defined`,
		"\n{{ .config.a }}": "line 2 of the template: there is no .config; write .Config, .NodeName or .Component",
		"{{ if .Config.a }}{{ toml (.nodeName) }}{{ end }}":       "there is no .nodeName",
		"{{ range .Config.a }}{{ .b }}{{ $.config }}{{ end }}":    "there is no .config",
		"{{ with .Config.a }}{{ .b }}{{ else }}{{ .c }}{{ end }}": "there is no .c;",
	} {
		_, err := NewRenderer(settings.FileHandler{Format: settings.FormatTemplate, Template: text})
		assert.ErrorContains(t, err, want, text)
	}
	_, err := render(settings.FormatTemplate, "\n\n{{ .Config.a }}", "{}")
	assert.ErrorContains(t, err, "line 3 of the template: at <.Config.a>")
}

const sampleConfig = `{"n":0,"list":["a",1],"map":{"b c":[true],"a":1.5},"words":"a b","lines":"a\nb","empty":""}`

func TestTemplateFunctions(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .NodeName }} {{ eq .Config.n 0 }}`:                                    "node-0 true",
		`{{ index .Config "n" | default 5 }} {{ index .Config "m" | default 5 }}`: "0 5",
		`{{ range index .Config "missing" }}x{{ end }}`:                           "",
		`{{ toml .Config.map }}`:                                                  `{a = 1.5, "b c" = [true]}`,
		`{{ json .Config.list }} {{ join "," .Config.list }}`:                     `["a",1] a,1`,
		`{{ yaml .Config.list | indent 2 }}`:                                      "  - a\n  - 1",
		`{{ line .Config.words }} {{ word .Config.n }}`:                           "a b 0",
		`{{ print "user:" "pass" | base64 }}`:                                     "dXNlcjpwYXNz",
		`{{ contains " " .Config.words }} {{ hasPrefix "b" .Config.words }}`:      "true false",
		`<no value>`: "<no value>",
	} {
		got, err := render(settings.FormatTemplate, text, sampleConfig)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestTemplateRefusesWhatWouldSpoilTheFile(t *testing.T) {
	for text, want := range map[string]string{
		`{{ .Config.missing }}`:                `no entry for key "missing"`,
		`{{ index .Config "missing" }}`:        "a key that the config lacks",
		`{{ index .Config "missing" | toml }}`: "there is no value",
		`{{ word .Config.words }}`:             "not one word",
		`{{ word .Config.empty }}`:             "not one word",
		`{{ line .Config.lines }}`:             "line break",
		`{{ shell .Config.list }}`:             "a list or a map",
		`{{ fail "no such mode" }}`:            "no such mode",
	} {
		_, err := render(settings.FormatTemplate, text, sampleConfig)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAnyTextSurvivesEachFormat(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.SampledFrom([]rune("\"'\\\n\r\t #:=-[{$`0e.~\x7f\u0085\u2028"))))
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOfN(text, text, 1, 3).Draw(t, "config")
		config, err := json.Marshal(want)
		require.NoError(t, err)
		for format, unmarshal := range map[settings.Format]func([]byte, any) error{
			settings.FormatJSON: json.Unmarshal, settings.FormatYAML: yaml.Unmarshal, settings.FormatTemplate: toml.Unmarshal,
		} {
			file, err := render(format, "{{ range $k, $v := .Config }}{{ tomlKey $k }} = {{ toml $v }}\n{{ end }}", string(config))
			require.NoError(t, err)
			var got map[string]string
			require.NoError(t, unmarshal([]byte(file), &got), file)
			require.Equal(t, want, got, file)
		}
	})
}

func TestShellWordStaysOneWord(t *testing.T) {
	const text = "it's $(echo a) `echo b`; \"c\" \\ *\n"
	word, err := render(settings.FormatTemplate, "{{ shell .Config.text }}", `{"text":`+strconv.Quote(text)+`}`)
	require.NoError(t, err)
	output, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '[%s]' "+word).Output()
	require.NoError(t, err)
	assert.Equal(t, "["+text+"]", string(output))
}

func TestSecretsReachEveryFormat(t *testing.T) {
	secrets := map[string][]byte{"db": []byte(`p"w`)}
	for _, test := range []struct {
		format                 settings.Format
		template, config, want string
		secrets                map[string][]byte
		used                   bool
	}{
		{settings.FormatJSON, "", `{"a":{"$secret":"db"}}`, "{\n  \"a\": \"p\\\"w\"\n}\n", secrets, true},
		{settings.FormatYAML, "", `{"a":[{"$secret":"db"}]}`, "a:\n- p\"w\n", secrets, true},
		{settings.FormatYAML, "", `{"a":{"$secret":"db"}}`, "a:\n  $secret: db\n", nil, false},
		{settings.FormatYAML, "", `{"a":1}`, "a: 1\n", secrets, false},
		{settings.FormatTemplate, `{{ .Config.a }}`, `{"a":{"$secret":"db"}}`, `p"w`, secrets, true},
		{settings.FormatTemplate, `{{ secret "db" | toml }}`, `{}`, `"p\"w"`, secrets, true},
		{settings.FormatTemplate, `{{ if .Config.a }}{{ secret "db" }}{{ end }}`, `{"a":false}`, "", secrets, false},
	} {
		spec := settings.FileHandler{Format: test.format, Template: test.template}
		request := handler.Request{Config: []byte(test.config), Secrets: test.secrets}
		renderer, err := NewRenderer(spec)
		require.NoError(t, err)
		got, err := renderer(request)
		require.NoError(t, err)
		assert.Equal(t, test.want, string(got))
		assert.Equal(t, test.used, UsesSecret(spec, request), test)
	}
}
