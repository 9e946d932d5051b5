package file

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// node is a working directory. Its reload command logs what it finds in the file.
type node struct {
	t   *testing.T
	dir *state.Dir
	handler.Handler
}

func newNode(t *testing.T) *node {
	t.Chdir(t.TempDir())
	dir, err := state.Open("state", "web")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	n := &node{t: t, dir: dir}
	n.usePath("etc/web.conf")
	return n
}

func (n *node) usePath(path string) {
	var err error
	n.Handler, err = New(settings.FileHandler{
		Path: path, Format: settings.FormatTemplate, Template: "{{ .Config.v }};", Mode: 0o640,
		Validate: []string{"grep", "-vq", "invalid", "{file}"},
		Reload:   []string{"sh", "-c", `{ cat "$NODECONFIG_FILE" || printf 'none;'; } >> reloads; ! grep -qs crash "$NODECONFIG_FILE"`},
		Timeout:  settings.Duration(time.Minute),
	}, n.dir, &engine.Owners{})
	require.NoError(n.t, err)
}

func (n *node) apply(config string) error {
	_, err := n.Apply(n.t.Context(), handler.Request{Config: []byte(config)})
	return err
}

func (n *node) remove() { require.NoError(n.t, n.Remove(n.t.Context(), handler.Request{})) }

func (n *node) requireFile(path, want string, mode os.FileMode) {
	n.t.Helper()
	found, err := os.ReadFile(path)
	require.NoError(n.t, err)
	require.Equal(n.t, want, string(found))
	if mode != 0 {
		info, err := os.Stat(path)
		require.NoError(n.t, err)
		require.Equal(n.t, mode, info.Mode())
	}
}

func requireFailure(t *testing.T, err error, reason string, untouched bool) {
	t.Helper()
	var failure *handler.Failure
	require.ErrorAs(t, err, &failure)
	require.Equal(t, reason, failure.Reason)
	require.Equal(t, untouched, failure.Untouched)
}

func TestOnlyANewFileOrARepairReloads(t *testing.T) {
	n := newNode(t)
	for _, config := range []string{`{"v":1}`, `{"v":1,"unused":true}`, `{"v":2}`} {
		require.NoError(t, n.apply(config))
	}
	n.requireFile("etc/web.conf", "2;", 0o640)
	_, err := n.Apply(t.Context(), handler.Request{Config: []byte(`{"v":2}`), Repair: true})
	require.NoError(t, err)
	n.remove()
	n.remove()
	assert.NoFileExists(t, "etc/web.conf")
	n.requireFile("reloads", "1;2;2;none;", 0)
}

func TestRefusedConfigLeavesNoTrace(t *testing.T) {
	n := newNode(t)
	require.NoError(t, n.apply(`{"v":1}`))
	requireFailure(t, n.apply(`{"v":"invalid"}`), handler.ReasonValidationFailed, true)
	requireFailure(t, n.apply(`{}`), handler.ReasonInvalidConfig, true)
	n.requireFile("etc/web.conf", "1;", 0o640)
	n.requireFile("reloads", "1;", 0)
	entries, err := os.ReadDir("etc")
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestFailedReloadAsksToBeUndone(t *testing.T) {
	requireFailure(t, newNode(t).apply(`{"v":"crash"}`), handler.ReasonReloadFailed, false)
}

func TestRemovalPutsBackTheFileFromBefore(t *testing.T) {
	n := newNode(t)
	require.NoError(t, os.WriteFile("real.conf", []byte("original;"), 0o600))
	require.NoError(t, os.Symlink("real.conf", "link.conf"))
	n.usePath("link.conf")
	n.remove()
	require.NoError(t, n.apply(`{"v":1}`))
	require.NoError(t, n.apply(`{"v":2}`))
	n.requireFile("real.conf", "2;", 0o640)

	n.usePath("link.conf")
	n.remove()
	n.requireFile("real.conf", "original;", 0o600)
	n.requireFile("reloads", "1;2;original;", 0)
	_, err := os.Readlink("link.conf")
	assert.NoError(t, err)
}

func TestNewPathTakesThePlaceOfTheOld(t *testing.T) {
	n := newNode(t)
	require.NoError(t, n.apply(`{"v":1}`))
	n.usePath("moved.conf")
	require.NoError(t, n.apply(`{"v":1}`))
	assert.NoFileExists(t, "etc/web.conf")
	n.requireFile("moved.conf", "1;", 0o640)
}

func TestNewPathToTheSameFileKeepsItsOriginal(t *testing.T) {
	n := newNode(t)
	require.NoError(t, os.Mkdir("etc", 0o700))
	require.NoError(t, os.WriteFile("etc/web.conf", []byte("original;"), 0o600))
	require.NoError(t, os.Symlink("etc", "alias"))
	require.NoError(t, n.apply(`{"v":1}`))
	n.usePath("alias/web.conf")
	require.NoError(t, n.apply(`{"v":1}`))
	n.requireFile("etc/web.conf", "1;", 0o640)
	n.remove()
	n.requireFile("etc/web.conf", "original;", 0o600)
}

func TestPathsThroughTheHostsMountBecomeTheHostsOwn(t *testing.T) {
	for path, want := range map[string]string{"/host/etc/a": "/etc/a", "/etc/a": "/etc/a", "/hostile/a": "/hostile/a"} {
		n := newNode(t)
		original := &content{Data: []byte("original"), Mode: 0o600}
		require.NoError(t, n.dir.Write(LegacyFile, originals{"/host/etc/a": original, "/srv/b": nil}))
		spec, err := MoveToHost(settings.FileHandler{Path: path}, n.dir, "/host")
		require.NoError(t, err)
		assert.Equal(t, want, spec.Path)
		var saved originals
		require.NoError(t, n.dir.Read(LegacyFile, &saved))
		assert.Equal(t, originals{"/etc/a": original, "/srv/b": nil}, saved)
	}
}

func TestDamagedRecordStopsEveryChange(t *testing.T) {
	n := newNode(t)
	require.NoError(t, n.apply(`{"v":1}`))
	require.NoError(t, os.WriteFile(n.dir.Path(engine.StoreFile), []byte("{"), 0o600))
	requireFailure(t, n.apply(`{"v":2}`), handler.ReasonStateDamaged, true)
	requireFailure(t, n.Remove(t.Context(), handler.Request{}), handler.ReasonStateDamaged, true)
	n.requireFile("etc/web.conf", "1;", 0o640)
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	n := newNode(t)
	n.usePath("state")
	assert.ErrorContains(t, n.apply(`{"v":1}`), "not a regular file")
}

func TestRecordOfTheFirstReleaseOpens(t *testing.T) {
	dir, err := state.Open("testdata/state-v1", "web")
	require.NoError(t, err)
	defer func() { assert.NoError(t, dir.Close()) }()
	var saved originals
	require.NoError(t, dir.Read(LegacyFile, &saved))
	assert.Equal(t, originals{"/etc/new.conf": nil, "/etc/old.conf": {Data: []byte("original\n"), Mode: 0o640}}, saved)
}
