package textformat

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var secrets = map[string][]byte{"db": []byte("hunter2 <x>\n"), "binary": []byte("hunter2\xff")}

func TestResolveSecretsChangesOnlyReferences(t *testing.T) {
	got, used, err := ResolveSecrets([]byte(`{"a":[{"$secret":"db"}],"n":9007199254740993,"r":1e-7}`), secrets)
	require.NoError(t, err)
	assert.True(t, used)
	assert.Equal(t, `{"a":["hunter2 <x>\n"],"n":9007199254740993,"r":1e-7}`, string(got))

	for config, secrets := range map[string]map[string][]byte{`{"a": {"$secret": "db"}}`: nil, `{"b": "$secret", "a": "\u003c"}`: secrets} {
		got, used, err = ResolveSecrets([]byte(config), secrets)
		require.NoError(t, err)
		assert.False(t, used)
		assert.Equal(t, config, string(got))
	}
}

func TestBadReferencesAreRefusedWithTheirPath(t *testing.T) {
	for config, want := range map[string]string{
		`{"a":[{"$secret":"bd"}]}`:     `config[a][0]: "bd" is not a name in spec.secrets; add it there, or use one of: binary, db`,
		`{"a":{"$secret":"binary"}}`:   `config[a]: the secret "binary" is not UTF-8`,
		`{"a":{"$secret":1}}`:          "config[a]: is not a reference",
		`{"a":{"$secret":"db","b":1}}`: "config[a]: is not a reference",
		`{"$secret":"db"}`:             "a whole config cannot be a secret",
	} {
		_, _, err := ResolveSecrets([]byte(config), secrets)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTemplateErrorsQuoteNothingOfASecret(t *testing.T) {
	for text, want := range map[string]string{
		`{{ secret "db" | word }}`:                         "line 1 of the template: at <word>: the value has a line break",
		`{{ slice (secret "db") 0 9 | word }}`:             "the value is not one word",
		`{{ secret "db" | printf "%x" | fail }}`:           "the template refuses the config",
		`{{ secret "db" }}{{ fail "no mode" }}`:            `<fail "no mode">`,
		`{{ secret (secret "db") }}`:                       "the value is not a name in spec.secrets",
		`{{ secret "db" }}{{ secret "bd" }}`:               `<secret "bd">: the value is not a name`,
		`{{ range secret "db" }}{{ end }}`:                 "the cause is hidden",
		`{{ index "" (len (secret "db")) }}`:               "the cause is hidden",
		`{{ secret "db" }}{{ .Values.port }}`:              `map has no entry for key "port"`,
		`{{ secret "binary" | json }}`:                     "not UTF-8",
		`{{ secret "binary" | printf "a%s" | toml }}`:      "not UTF-8",
		`{{ block "a" secret "db" }}{{ word . }}{{ end }}`: "the value has a line break",
	} {
		for _, budget := range []*Budget{nil, {}} {
			_, used, err := Template[dot]{Text: text}.Execute(dot{}, Environment{Secrets: secrets, Budget: budget})
			require.ErrorContains(t, err, want, text)
			assert.True(t, used)
			assert.NotRegexp(t, "hunter|68756e|12", err.Error())
		}
	}
	_, _, err := Template[dot]{Text: `{{ word .Values.a }}`}.Execute(dot{Values: map[string]any{"a": "hunter2 x"}}, Environment{SecretInDot: true})
	assert.EqualError(t, err, "line 1 of the template: at <word .Values.a>: the value is not one word; correct it in the config")
}

func TestTemplatePrintsABinarySecretExactly(t *testing.T) {
	got, used, err := Template[dot]{Text: `{{ secret "binary" }}`}.Execute(dot{}, Environment{Secrets: secrets})
	require.NoError(t, err)
	assert.True(t, used)
	assert.Equal(t, secrets["binary"], got)
}
