package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/handler/file"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

func openDir(t *testing.T) *state.Dir {
	dir, err := state.Open(t.TempDir(), "web")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	return dir
}

func TestHandlerOfAnotherKindIsRefusedWhileTheNodeHasAConfig(t *testing.T) {
	config := state.Snapshot{Hash: "a", Config: []byte("{}")}
	for name, test := range map[string]struct {
		saved state.Component
		file  string
		// kind is the only one that may start, or "" for any.
		kind string
	}{
		"applied":                      {saved: state.Component{Kind: "host", LastGood: config}, kind: "host"},
		"interrupted":                  {saved: state.Component{Kind: "file", Pending: &state.Attempt{Snapshot: config}}, kind: "file"},
		"failed":                       {saved: state.Component{Kind: libraryKind, PartiallyApplied: &config}, kind: libraryKind},
		"removed":                      {saved: state.Component{Kind: "host", LastGood: state.Snapshot{Hash: "a"}}},
		"first release, network":       {saved: state.Component{Handler: "3009be769fb8f956", LastGood: config}, kind: "network"},
		"first release, command":       {saved: state.Component{Handler: "other", LastGood: config}, kind: "command"},
		"first release, file":          {saved: state.Component{Handler: "other", LastGood: config}, file: file.LegacyFile, kind: "file"},
		"first release, file migrated": {saved: state.Component{Handler: "other", LastGood: config}, file: engine.StoreFile, kind: "file"},
	} {
		dir := openDir(t)
		require.NoError(t, dir.Write(state.ComponentFile, test.saved))
		if test.file != "" {
			require.NoError(t, dir.Write(test.file, struct{}{}))
		}
		for _, kind := range []string{"host", "file", "command", "network", libraryKind} {
			if err := checkKind(dir, kind); test.kind == "" || test.kind == kind {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorContains(t, err, "the node still has what its "+test.kind+" handler applied", name)
			}
		}
	}
}

func parseComponent(t *testing.T, fields string) Component {
	parsed, err := settings.Parse([]byte("{apiVersion: " + settings.APIVersion + ", kind: " + settings.Kind + ", components: [{name: web, " + fields + "}]}"))
	require.NoError(t, err)
	return Component{Settings: parsed.Components[0]}
}

func TestEachHandlerHasItsDefaultForDrift(t *testing.T) {
	t.Chdir(t.TempDir())
	for fields, want := range map[string][2]bool{
		"host: {root: .}":                                 {true, true},
		"host: {root: .}, drift: Report":                  {true, false},
		"host: {root: .}, drift: Ignore":                  {false, false},
		"file: {path: a.json}":                            {true, false},
		"file: {path: a.json}, drift: Repair":             {true, true},
		"command: {apply: [a]}":                           {false, false},
		"command: {apply: [a], diff: [b]}":                {true, false},
		"command: {apply: [a], diff: [b]}, drift: Repair": {true, true},
	} {
		o, err := parseComponent(t, fields).options(openDir(t), &shared{})
		require.NoError(t, err)
		assert.Equal(t, want, [2]bool{o.ReportDrift, o.RepairDrift}, fields)
	}
}

func TestHostConfigBringsItsChecks(t *testing.T) {
	t.Chdir(t.TempDir())
	o, err := parseComponent(t, "host: {root: ., allow: {programs: [/bin/sh]}}").options(openDir(t), &shared{})
	require.NoError(t, err)
	request := func(checks string) handler.Request {
		return handler.Request{Component: "web", Config: []byte(`{"checks":{` + checks + `}}`)}
	}
	checks := o.ConfigChecks(request(`"a":{"command":["/bin/sh","-c","echo unwell; exit 1"],"retries":0},"b":{"unitActive":"app.service","retries":0}`))
	require.Len(t, checks, 2)
	assert.Equal(t, "checks.a", checks[0].Name)
	assert.ErrorContains(t, checks[0].Run(t.Context(), request("")), "unwell")
	assert.ErrorContains(t, checks[1].Run(t.Context(), request("")), "systemd is not running")
	assert.NotEqual(t, checks[1].Definition, o.ConfigChecks(request(`"b":{"unitActive":"other.service","retries":0}`))[0].Definition)
	assert.Empty(t, o.ConfigChecks(request(`"a":{"command":["/bin/true"]}`)), "the program is not allowed")
}

func TestMissingRootIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := parseComponent(t, "host: {root: missing}").options(openDir(t), &shared{})
	assert.ErrorContains(t, err, "create the directory")
}
