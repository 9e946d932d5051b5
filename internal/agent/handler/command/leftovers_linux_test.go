package command

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFailedApplyLeavesNothingThatCouldWriteLater(t *testing.T) {
	output, err := running(t, `(sleep 600; echo bad > value) >/dev/null 2>&1 & echo $!; exit 1`).Apply(t.Context(), plain)
	require.Error(t, err)
	require.NotEmpty(t, output)
	// A process that has ended has no command line, even before it is reaped.
	command, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(output)) + "/cmdline")
	assert.Empty(t, command)
}
