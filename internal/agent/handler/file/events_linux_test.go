package file

import (
	"os"
	"testing"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProgramThatWatchesTheDirectorySeesOnlyAWriteOfTheFile(t *testing.T) {
	n := newNode(t)
	require.NoError(t, n.apply(`{"v":1}`))
	watcher, err := fsnotify.NewWatcher()
	require.NoError(t, err)
	defer func() { assert.NoError(t, watcher.Close()) }()
	require.NoError(t, watcher.Add("etc"))

	require.NoError(t, n.apply(`{"v":2}`))
	require.NoError(t, os.Mkdir("etc/end", 0o700))
	var writes []string
	for event := range watcher.Events {
		if event.Name == "etc/end" {
			break
		}
		if _, err := os.Lstat(event.Name); event.Has(fsnotify.Write) && err == nil {
			writes = append(writes, event.Name)
		}
		assert.False(t, event.Has(fsnotify.Create) && event.Name != "etc/web.conf", event)
	}
	assert.Equal(t, []string{"etc/web.conf"}, writes)
}
