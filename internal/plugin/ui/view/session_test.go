package view

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAShellReadsACommandAsTheWordsThatItWasMadeOf(t *testing.T) {
	flags := []string{"--context=arn:aws:eks/prod", "--context=a b", "--context=it's", `--context="$HOME" \`, "--context=`echo`;*", "--context=a\nb", "~", "=a", "#", ""}
	line := Session{Flags: flags}.command("get")
	assert.True(t, strings.HasPrefix(line, "kubectl get --context=arn:aws:eks/prod '"), line)
	output, err := exec.Command("sh", "-c", `kubectl() { printf '%s|' "$@"; }; `+line).Output()
	require.NoError(t, err)
	assert.Equal(t, "get|"+strings.Join(flags, "|")+"|", string(output))
}

func TestPowerShellGetsItsOwnQuotes(t *testing.T) {
	session := Session{PowerShell: true, Flags: []string{`--kubeconfig=C:\it's $a’`}}
	assert.Equal(t, `kubectl get '--kubeconfig=C:\it''s $a’’'`, session.command("get"))
}
