package realnodes

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMissingProgramsAreNamedWithTheirPackages(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := checkRequirements(t.Context())
	require.Error(t, err)
	require.Regexp(t, `need:\n  - Linux on amd64$|qemu-system-x86_64.* on PATH; on Debian: apt-get install .*qemu-system-x86 qemu-utils`, err.Error())
}
