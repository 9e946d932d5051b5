package file

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
)

// use replaces the handler by one that has only these settings.
func (n *node) use(spec settings.FileHandler) {
	spec.Format, spec.Template, spec.Timeout = settings.FormatTemplate, "{{ .Config.v }};", settings.Duration(time.Minute)
	var err error
	n.Handler, err = New(spec, n.dir, &engine.Owners{})
	require.NoError(n.t, err)
}

func (n *node) write(path, content string, mode os.FileMode) {
	require.NoError(n.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode), os.Chmod(path, mode)))
}

func TestNewContentIsNotInTheDirectoryWhileItIsValidated(t *testing.T) {
	n := newNode(t)
	n.write("net.d/10-pods.conflist", "original;", 0o644)
	n.use(settings.FileHandler{Path: "net.d/10-pods.conflist", Validate: []string{"sh", "-c", `{ ls -A net.d; cat net.d/* "$0"; basename "$0"; } > seen`, "{file}"}})
	require.NoError(t, n.apply(`{"v":1}`))
	n.requireFile("seen", "10-pods.conflist\noriginal;1;10-pods.conflist\n", 0)
}

func TestOnlyWhatWasWrittenIsUndone(t *testing.T) {
	n := newNode(t)
	n.write("a.json", "a;", 0o644)
	n.write("b.json", "b;", 0o644)
	require.NoError(t, os.Symlink("a.json", "app.json"))
	n.usePath("app.json")
	require.NoError(t, n.apply(`{"v":1}`))
	require.NoError(t, errors.Join(os.Remove("app.json"), os.Symlink("b.json", "app.json")))
	n.remove()
	n.requireFile("a.json", "a;", 0o644)
	n.requireFile("b.json", "b;", 0o644)
}

func TestModeThatIsNotStatedIsKept(t *testing.T) {
	n := newNode(t)
	n.write("private", "original;", 0o600)
	for path, mode := range map[string]os.FileMode{"private": 0o600, "new": 0o644} {
		n.use(settings.FileHandler{Path: path})
		require.NoError(t, n.apply(`{"v":1}`))
		n.requireFile(path, "1;", mode)
	}
}

func TestNewFileWithASecretIsPrivate(t *testing.T) {
	n := newNode(t)
	request := handler.Request{Config: []byte(`{"v":{"$secret":"password"}}`), Secrets: map[string][]byte{"password": []byte("hunter2")}}
	n.use(settings.FileHandler{Path: "login", Reload: []string{"sh", "-c", "! cat login"}})
	_, err := n.Apply(t.Context(), request)
	require.ErrorContains(t, err, "its output stays in")
	assert.NotContains(t, err.Error(), "hunter2")
	n.requireFile("login", "hunter2;", 0o600)
}

func TestEditIsFoundAndRepaired(t *testing.T) {
	n := newNode(t)
	request := handler.Request{Config: []byte(`{"v":1}`)}
	require.NoError(t, n.apply(`{"v":1}`))
	n.write("etc/web.conf", "edited;", 0o640)
	differences, err := n.Handler.(handler.Differ).Diff(t.Context(), request)
	require.NoError(t, err)
	path, err := filepath.Abs("etc/web.conf")
	require.NoError(t, err)
	require.Equal(t, []handler.Difference{{Resource: "file:" + path, Message: "content differs"}}, differences)

	request.Cause, request.Drifted = handler.CauseDrift, []string{differences[0].Resource}
	_, err = n.Apply(t.Context(), request)
	require.NoError(t, err)
	n.requireFile("reloads", "1;1;", 0)
}

func TestOriginalsOfTheFirstReleaseArePutBack(t *testing.T) {
	n := newNode(t)
	dir, err := os.Getwd()
	require.NoError(t, err)
	n.write("etc/web.conf", "1;", 0o640)
	n.write("etc/.nodeconfig-new.web.conf", "unvalidated;", 0o640)
	n.write("created.conf", "1;", 0o640)
	require.NoError(t, os.Symlink("etc", "alias"))
	// The agent was moving to etc/web.conf from two other paths, of which one is the same file.
	legacy := originals{
		dir + "/alias/web.conf": {Data: []byte("original;"), Mode: 0o600}, dir + "/created.conf": nil,
		dir + "/etc/web.conf": {Data: []byte("1;"), Mode: 0o640},
	}
	// The second round is a conversion that was interrupted before the old file went.
	for range 2 {
		require.NoError(t, n.dir.Write(LegacyFile, legacy))
		n.usePath("etc/web.conf")
		assert.False(t, n.dir.Has(LegacyFile))
	}
	assert.NoFileExists(t, "etc/.nodeconfig-new.web.conf")
	assert.NoFileExists(t, "reloads")

	require.NoError(t, n.apply(`{"v":2}`))
	assert.NoFileExists(t, "created.conf")
	n.remove()
	n.requireFile("etc/web.conf", "original;", 0o600)
}
