package textformat

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestSpellingsCoverEveryFormatAndFunction(t *testing.T) {
	at := field.NewPath("data")
	for _, text := range []string{`pa$$word`, "it's`\\\"<&", `*it's`, "a\u00a0\"b", "smile\U0001F600'\"", "a\ufeffb"} {
		data := map[string]any{"key": text}
		written := map[string]string{}
		record := func(name string) func([]byte, error) {
			return func(output []byte, err error) {
				require.NoError(t, err, name)
				written[name] = string(output)
			}
		}
		record("JSON")(JSON(data))
		record("YAML")(YAML(data))
		record("TOML")(TOML(data, at))
		record("Env")(Env(data, at))
		for _, function := range []string{"json", "yaml", "toml", "tomlKey", "shell", "line", "base64"} {
			output, _, err := Template[struct{ Key string }]{Text: "{{ " + function + " .Key }}"}.Execute(struct{ Key string }{text}, Environment{Budget: &Budget{}})
			record(function)(output, err)
		}
		for name, output := range written {
			found := slices.ContainsFunc(Spellings(text), func(form string) bool { return strings.Contains(output, form) })
			assert.True(t, found, "%s writes %q as %s", name, text, output)
		}
	}
}
