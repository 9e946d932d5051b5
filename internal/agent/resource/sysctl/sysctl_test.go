package sysctl

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodeconfig.dev/nodeconfig/internal/agent/engine"
)

func newKind(t *testing.T) Kind {
	k := Kind{Root: t.TempDir()}
	require.NoError(t, os.MkdirAll(k.path("net"), 0o700))
	return k
}

func TestValuesAreComparedByMeaning(t *testing.T) {
	k := newKind(t)
	require.NoError(t, os.WriteFile(k.path("net/a"), []byte("16\t8\tcubic\n"), 0o600))
	for want, differs := range map[string]bool{"16 8 cubic": false, " 0x10  010 cubic ": false, "16 8 Cubic": true, "16 8": true, "16 10 cubic": true, "": true} {
		step, original, err := k.Diff(t.Context(), "net/a", want, nil)
		require.NoError(t, err)
		assert.Equal(t, differs, step.Apply != nil, want)
		assert.Equal(t, "16\t8\tcubic", *original.Value)
	}
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	_, _, err := newKind(t).Diff(t.Context(), "net", "1", nil)
	assert.ErrorContains(t, err, "could not be put back")
}

func TestValueThatDoesNotStickFailsAChangeButNotARemoval(t *testing.T) {
	k := newKind(t)
	require.NoError(t, os.Symlink(os.DevNull, k.path("net/a")))
	step, _, err := k.Diff(t.Context(), "net/a", "1", nil)
	require.NoError(t, err)
	assert.ErrorContains(t, step.Apply(t.Context()), `the kernel makes "" of "1"`)

	step, err = k.Undo(t.Context(), "net/a", Original{Value: new("0")})
	require.NoError(t, err)
	assert.ErrorAs(t, step.Apply(t.Context()), new(engine.Note))
}
