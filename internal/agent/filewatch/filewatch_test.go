package filewatch

import (
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func write(path string) error { return os.WriteFile(path, []byte("edited"), 0o600) }

func await(t *testing.T, w *Watcher) {
	t.Helper()
	select {
	case <-w.Touched():
	case <-time.After(time.Minute):
		require.Fail(t, "the change was not noticed")
	}
}

func TestEveryKindOfChangeIsNoticed(t *testing.T) {
	for name, change := range map[string]func() error{
		"edit":                 func() error { return write("etc/a") },
		"mode":                 func() error { return os.Chmod("etc/a", 0o400) },
		"removal":              func() error { return os.Remove("etc/a") },
		"replacement":          func() error { return errors.Join(write("new"), os.Rename("new", "etc/a")) },
		"its directory moves":  func() error { return os.Rename("etc", "old") },
		"a missing directory":  func() error { return os.Mkdir("etc/missing", 0o700) },
		"entry of a directory": func() error { return write("pruned/stray") },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Chdir(dir)
			require.NoError(t, errors.Join(os.Mkdir("etc", 0o700), os.Mkdir("pruned", 0o700), write("etc/a")))
			w := New(slog.New(slog.DiscardHandler))
			defer w.Close()
			w.Watch([]string{dir + "/etc/a", dir + "/etc/missing/deep/b", dir + "/pruned/"})
			await(t, w) // A new watch asks for one more look.

			w.Watch([]string{dir + "/etc/a", dir + "/etc/missing/deep/b", dir + "/pruned/"})
			require.Empty(t, w.Touched(), "the same paths must not ask again, or the agent would never rest")
			require.NoError(t, change())
			await(t, w)
		})
	}
}

func TestDirectoriesAreWatchedOnlyWhileTheyHaveAPath(t *testing.T) {
	w := New(slog.New(slog.DiscardHandler))
	defer w.Close()
	first, second := t.TempDir(), t.TempDir()
	w.Watch([]string{first + "/a"})
	w.Watch([]string{second + "/a"})
	require.Equal(t, []string{second}, w.notify.WatchList())
}
