package plugin

import (
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

func TestCopiedCommandsKeepTheClusterAndTheUserButNoCredential(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	genericclioptions.NewConfigFlags(false).AddFlags(flags)
	require.NoError(t, flags.Parse([]string{
		"--kubeconfig", "my config", "--context=prod", "--token=hidden", "-s", "https://me:hidden@cluster.test", "--as=me", "--as-group=a", "--as-group=b",
	}))
	path, err := filepath.Abs("my config")
	require.NoError(t, err)
	words, err := clusterFlags(flags)
	require.NoError(t, err)
	assert.Equal(t, []string{"--kubeconfig=" + path, "--context=prod", "--server=https://cluster.test", "--as=me", "--as-group=a", "--as-group=b"}, words)
}
