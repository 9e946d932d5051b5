package hostconfig

import (
	"bytes"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var anyText = rapid.OneOf(
	rapid.String(),
	rapid.StringMatching(`[a-z]{1,4}`),
	rapid.StringOfN(rapid.SampledFrom([]rune("ab\"'\\\n\r\t #;=-[]./*\u0085\u2028")), 0, 5, -1),
)

// checkWithAnyText puts any text in place of one of the parts, and calls check with the
// files unless the config is refused. format has a %s for each part.
func checkWithAnyText(t *testing.T, format string, valid []string, check func(t *rapid.T, parts []string, host *Host)) {
	tried, accepted := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		tried++
		parts := slices.Clone(valid)
		parts[rapid.IntRange(0, len(parts)-1).Draw(t, "part")] = anyText.Draw(t, "text")
		var config strings.Builder
		for i, piece := range strings.Split(format, "%s") {
			if i > 0 {
				quoted, err := json.Marshal(parts[i-1])
				require.NoError(t, err)
				config.Write(quoted[1 : len(quoted)-1])
			}
			config.WriteString(piece)
		}
		if host, err := Render([]byte(config.String()), inputs); err == nil {
			accepted++
			check(t, parts, host)
		}
	})
	assert.Greater(t, accepted, tried/5)
}

func linesOf(file File) []string {
	return strings.FieldsFunc(strings.TrimPrefix(string(file.Content), generatedHeader), func(r rune) bool { return r == '\n' || r == '\r' || r == 0 })
}

func TestTextCannotAddToADropIn(t *testing.T) {
	const config = `{"units":{"a.service":{"dropIns":{"%s":{"%s":{"%s":["%s","last"]}}}}}}`
	checkWithAnyText(t, config, []string{"a", "Service", "Key", "value"}, func(t *rapid.T, parts []string, host *Host) {
		require.Equal(t, "/etc/systemd/system/a.service.d", path.Dir(host.Files[0].Path))
		options, err := unit.DeserializeOptions(bytes.NewReader(host.Files[0].Content))
		require.NoError(t, err)
		require.Equal(t, []*unit.UnitOption{unit.NewUnitOption(parts[1], parts[2], parts[3]), unit.NewUnitOption(parts[1], parts[2], "last")}, options)
	})
}

func TestTextCannotAddASysctl(t *testing.T) {
	checkWithAnyText(t, `{"sysctls":{"net.%s":"%s"}}`, []string{"a", "1"}, func(t *rapid.T, parts []string, host *Host) {
		lines := linesOf(host.Files[0])
		require.Len(t, lines, 1)
		name, value, _ := strings.Cut(lines[0], "=")
		require.Equal(t, []string{"net." + parts[0], parts[1]}, []string{strings.TrimSpace(name), strings.TrimSpace(value)})
		require.Equal(t, path.Clean(host.Sysctls[0].Path), host.Sysctls[0].Path)
	})
}

func TestTextCannotAddAModuleOption(t *testing.T) {
	checkWithAnyText(t, `{"modules":{"%s":{"options":{"%s":"%s"}}}}`, []string{"a", "b", "c"}, func(t *rapid.T, parts []string, host *Host) {
		name, lines := strings.ReplaceAll(parts[0], "-", "_"), linesOf(host.Files[0])
		require.Len(t, lines, 1)
		require.Equal(t, []string{"options", name, parts[1] + "=" + parts[2]}, strings.Fields(lines[0]))
		require.False(t, strings.ContainsAny(lines[0], `"'\`))
		require.Equal(t, []string{name}, linesOf(host.Files[1]))
	})
}

func FuzzRender(f *testing.F) {
	f.Add(toJSON(f, everyField))
	for _, test := range invalid {
		f.Add(toJSON(f, test.config))
	}
	f.Fuzz(func(t *testing.T, config []byte) {
		host, err := Render(config, inputs)
		other := inputs
		if !UsesNodeName(config) {
			other.NodeName = "another"
		}
		again, errAgain := Render(config, other)
		require.Equal(t, host, again)
		mentioned := bytes.Contains(config, []byte("hunter"))
		if err != nil {
			require.EqualError(t, errAgain, err.Error())
			require.True(t, mentioned || !strings.Contains(err.Error(), "hunter2"), err)
			return
		}
		require.True(t, Resembles(config))
		for i, file := range host.Files {
			require.True(t, path.IsAbs(file.Path) && path.Clean(file.Path) == file.Path, file.Path)
			require.True(t, i == 0 || host.Files[i-1].Path < file.Path, file.Path)
			require.LessOrEqual(t, len(file.Content), maxFileBytes)
			require.True(t, mentioned || file.UsesSecret || !bytes.Contains(file.Content, []byte("hunter2")), file.Path)
		}
	})
}
