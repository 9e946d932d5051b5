package command

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/handler"
	"nodeconfig.dev/nodeconfig/internal/agent/settings"
	"nodeconfig.dev/nodeconfig/internal/agent/state"
)

// running returns a handler whose every command is the script.
func running(t *testing.T, script string) commands {
	t.Chdir(t.TempDir())
	dir, err := state.Open("state", "web")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, dir.Close()) })
	argv := []string{"sh", "-c", script}
	return New(settings.CommandHandler{Apply: argv, Remove: argv, Diff: argv, Timeout: settings.Duration(time.Minute)}, dir).(commands)
}

var (
	plain      = handler.Request{Component: "web", Config: []byte(`{"v":1}`)}
	withSecret = handler.Request{Component: "web", Config: []byte(`{"v":{"$secret":"password"}}`), Secrets: map[string][]byte{"password": []byte("hunter2")}}
)

func TestDiffFollowsTheExitStatusOfDiff(t *testing.T) {
	differences, err := running(t, "echo noise").Diff(t.Context(), plain)
	require.NoError(t, err)
	assert.Empty(t, differences)

	differences, err = running(t, "cat; exit 1").Diff(t.Context(), plain)
	require.NoError(t, err)
	assert.Equal(t, []handler.Difference{{Resource: "command:web", Message: "the diff command finds a difference", Diff: "{\"v\":1}\n"}}, differences)

	_, err = running(t, "echo trouble; exit 2").Diff(t.Context(), plain)
	assert.EqualError(t, err, "the diff command failed: exit status 2: trouble")
}

func TestOutputOfACommandWithASecretStaysOnTheNode(t *testing.T) {
	output, err := running(t, "cat").Apply(t.Context(), withSecret)
	require.NoError(t, err)
	assert.Empty(t, output)

	c := running(t, "cat; exit 1")
	differences, err := c.Diff(t.Context(), withSecret)
	require.NoError(t, err)
	require.Len(t, differences, 1)
	assert.Empty(t, differences[0].Diff)

	output, err = c.Apply(t.Context(), withSecret)
	assert.Empty(t, output)
	for _, err := range []error{err, c.Remove(t.Context(), withSecret)} {
		require.ErrorContains(t, err, "its output stays in")
		assert.NotContains(t, err.Error(), "hunter2")
	}
	log, err := os.ReadFile(c.dir.Path(state.PrivateLog))
	require.NoError(t, err)
	assert.JSONEq(t, `{"v":"hunter2"}`, string(log))
}

func TestUnknownSecretRunsNothing(t *testing.T) {
	request := withSecret
	request.Secrets = map[string][]byte{"other": []byte("a")}
	_, err := running(t, "touch ran").Apply(t.Context(), request)
	var failure *handler.Failure
	require.ErrorAs(t, err, &failure)
	assert.True(t, failure.Untouched)
	assert.NoFileExists(t, "ran")
}
