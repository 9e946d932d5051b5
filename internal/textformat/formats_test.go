package textformat

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// These are defaults: the command line is parsed later, and may ask for others.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var (
	dataPath = field.NewPath("data")
	anyText  = rapid.OneOf(
		rapid.String(),
		rapid.StringMatching(`[a-z]{1,4}`),
		rapid.StringOfN(rapid.SampledFrom([]rune("ab\"'\\\n\r\t #;:=-[]{$`%()0e.~\x7f\u0085\u2028\uFEFF")), 0, 6, -1),
	)
)

// anyKey is never empty, because the TOML library misreads what is nested below an empty key.
var anyKey = anyText.Filter(func(key string) bool { return key != "" })

func anyValue(depth int) *rapid.Generator[any] {
	scalars := []*rapid.Generator[any]{anyText.AsAny(), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Just(json.Number("1.5e-7")).AsAny()}
	if depth == 0 {
		return rapid.OneOf(scalars...)
	}
	inner := anyValue(depth - 1)
	return rapid.OneOf(rapid.OneOf(scalars...), rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(anyKey, inner, 0, 3).AsAny())
}

func TestDocumentsReadBackAsTheirData(t *testing.T) {
	for name, format := range map[string]struct {
		write func(any) ([]byte, error)
		read  func([]byte, any) error
	}{
		"YAML": {YAML, yaml.Unmarshal},
		"TOML": {func(value any) ([]byte, error) { return TOML(value, dataPath) }, toml.Unmarshal},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			data := rapid.MapOfN(anyKey, anyValue(3), 0, 3).Draw(t, "data")
			text, err := format.write(data)
			require.NoError(t, err)
			read := map[string]any{}
			require.NoError(t, format.read(text, &read), "%s", text)
			want, err := JSON(data)
			require.NoError(t, err)
			got, err := JSON(read)
			require.NoError(t, err)
			require.Equal(t, string(want), string(got), "%s", text)
		}))
	}
}

func TestINIIsRefusedOrReadsBackAsItsData(t *testing.T) {
	tried, written := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tried++
		names := []string{"section", "key", "value"}
		names[rapid.IntRange(0, 2).Draw(t, "part")] = anyText.Draw(t, "text")
		text, err := INI(map[string]any{names[0]: map[string]any{names[1]: names[2], "zzzzz": "last"}}, dataPath)
		if err != nil {
			require.ErrorContains(t, err, "data["+names[0]+"]")
			return
		}
		written++
		file, err := ini.Load(text)
		require.NoError(t, err, "%s", text)
		require.Equal(t, []string{ini.DefaultSection, names[0]}, file.SectionStrings(), "%s", text)
		require.Equal(t, map[string]string{names[1]: names[2], "zzzzz": "last"}, file.Section(names[0]).KeysHash(), "%s", text)
	})
	assert.Greater(t, written, tried/5)
}

func TestEnvGivesAShellTheExactText(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		want := strings.Map(func(r rune) rune {
			if IsControl(r) {
				return -1
			}
			return r
		}, anyText.Draw(rt, "text"))
		text, err := Env(map[string]any{"A": want, "B": int64(1)}, dataPath)
		require.NoError(rt, err)
		got, err := exec.CommandContext(t.Context(), "sh", "-c", string(text)+`printf '%s|%s' "$A" "$B"`).Output()
		require.NoError(rt, err, "%s", text)
		require.Equal(rt, want+"|1", string(got))
	})
}

func TestFormatsRefuseWhatTheyCannotRepresent(t *testing.T) {
	formats := map[string]func(any, *field.Path) ([]byte, error){"TOML": TOML, "INI": INI, "Env": Env}
	for _, test := range []struct{ format, data, want string }{
		{"TOML", `[1]`, "data: a TOML document is a map"},
		{"TOML", `{"a":{"b":[1,null]}}`, "data[a][b][1]: TOML has no null"},
		{"TOML", `{"a":9223372036854775808}`, "data[a]: the number does not fit"},
		{"TOML", `{"a":1e999}`, "data[a]: the number does not fit"},
		{"INI", `"a"`, "data: an INI file is a map"},
		{"INI", `{"a":{"b":{}}}`, "data[a][b]: INI has no lists"},
		{"INI", `{"a":[1]}`, "data[a]: INI has no lists"},
		{"INI", `{"a":"hunter2\n[b]"}`, "data[a]: an INI value cannot have a line break"},
		{"INI", `{"a":"hunter2 ;b"}`, "data[a]: some readers"},
		{"INI", `{"a=b":1}`, "data[a=b]: INI cannot have this key"},
		{"INI", `{"a]":{}}`, "data[a]]: INI cannot have this section"},
		{"Env", `[]`, "data: an Env file is a map"},
		{"Env", `{"1A":1}`, "data[1A]: is not the name of a variable"},
		{"Env", `{"A":{}}`, "data[A]: Env has no lists"},
		{"Env", `{"A":"hunter2\nB=1"}`, "data[A]: an Env value cannot have a line break"},
	} {
		decoded, err := Decode([]byte(`{"data":` + test.data + `}`))
		require.NoError(t, err)
		_, err = formats[test.format](decoded["data"], dataPath)
		require.ErrorContains(t, err, test.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTOMLHeadersCannotMultiplyWithoutBound(t *testing.T) {
	tables := map[string]any{}
	for i := range 10_000 {
		tables[strconv.Itoa(i)] = map[string]any{}
	}
	_, err := TOML(map[string]any{strings.Repeat("a", 100_000): tables}, dataPath)
	assert.ErrorContains(t, err, "larger than 4 MiB")
}
