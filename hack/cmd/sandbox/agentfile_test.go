package main

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFilesThatTheAgentsFileNamesGoWithIt(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(from, fstest.MapFS{
		"agent.yaml": {Data: []byte(`{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration,
  components: [{name: a, file: {path: a, templateFile: sub/a.tmpl, reload: [./reload, now]}}]}`)},
		"sub/a.tmpl": {}, "reload": {Mode: 0o755}, "unrelated": {},
	}))
	file, err := readAgentFile(filepath.Join(from, "agent.yaml"))
	require.NoError(t, err)
	require.NoError(t, file.prepare(to))
	assert.FileExists(t, filepath.Join(to, "sub", "a.tmpl"))
	assert.NoFileExists(t, filepath.Join(to, "unrelated"))
	info, err := os.Stat(filepath.Join(to, "reload"))
	require.NoError(t, err)
	assert.NotZero(t, info.Mode()&0o100)

	require.NoError(t, os.Remove(filepath.Join(from, "sub", "a.tmpl")))
	_, err = readAgentFile(filepath.Join(from, "agent.yaml"))
	assert.ErrorContains(t, err, "give an absolute path")
}

func TestNetworkHandlerIsRefused(t *testing.T) {
	_, err := readAgentFile("../../../artifacts/examples/network/agent.yaml")
	assert.ErrorContains(t, err, "would change this machine's network")
}

func TestHostHandlerGetsItsRootOnlyInsideTheAgentsDirectory(t *testing.T) {
	read := func(host string) (*agentFile, error) {
		path := filepath.Join(t.TempDir(), "agent.yaml")
		text := "{apiVersion: agent.nodeconfig.dev/v1alpha1, kind: AgentConfiguration, components: [{name: a, host: {" + host + "}}]}"
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return readAgentFile(path)
	}
	for _, host := range []string{"", "root: /", "root: " + t.TempDir(), "root: ..", "root: a/../../node-1"} {
		_, err := read(host)
		assert.ErrorContains(t, err, "its root is outside the agent's own directory", host)
	}

	file, err := read("root: a/b")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, file.prepare(dir))
	assert.DirExists(t, filepath.Join(dir, "a", "b"))
}
