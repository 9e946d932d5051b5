// Package filewatch tells of changes to a set of paths. It watches their directories,
// because a watch on a file ends when the file is replaced. It imports nothing of this module.
package filewatch

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fsnotify/fsnotify"
)

// Watcher is best effort: its user must also look at an interval.
type Watcher struct {
	log     *slog.Logger
	touched chan struct{}
	// notify is nil until there is a path, because a user can have only a few of them.
	notify *fsnotify.Watcher
	warned bool

	// mu guards names, which has the paths and those of their directories that are
	// missing. A name that ends with a separator stands for all entries of a directory.
	mu    sync.Mutex
	names map[string]bool
}

// New returns a watcher with no paths.
func New(log *slog.Logger) *Watcher { return &Watcher{log: log, touched: make(chan struct{}, 1)} }

// Touched receives a value after any of the paths may have changed.
func (w *Watcher) Touched() <-chan struct{} { return w.touched }

// Watch replaces the paths. It must not be called at the same time as itself or Close.
func (w *Watcher) Watch(paths []string) {
	names, dirs := map[string]bool{}, map[string]bool{}
	for _, path := range paths {
		for !names[path] {
			names[path] = true
			dir := filepath.Dir(path)
			if dirs[dir] || isDir(dir) {
				// A directory's own removal is an event with its name.
				dirs[dir], names[dir] = true, true
			}
			path = dir
		}
	}
	w.mu.Lock()
	w.names = names
	w.mu.Unlock()
	if err := w.follow(dirs); err != nil && !w.warned {
		w.warned = true
		w.log.Warn("Cannot watch files, so drift is found only at each refresh", "err", err)
	}
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (w *Watcher) follow(dirs map[string]bool) (err error) {
	if w.notify == nil && len(dirs) == 0 {
		return nil
	}
	if w.notify == nil {
		w.notify, err = fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		go w.forward(w.notify)
	}
	for _, dir := range w.notify.WatchList() {
		if !dirs[dir] {
			_ = w.notify.Remove(dir) // It may be gone.
		}
		delete(dirs, dir)
	}
	for dir := range dirs {
		switch added := w.notify.Add(dir); {
		case added == nil || errors.Is(added, fs.ErrNotExist):
			// The directory may have changed, or gone, just before the watch began.
			w.signal()
		case err == nil:
			err = added
		}
	}
	return err
}

func (w *Watcher) forward(notify *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-notify.Events:
			if !open {
				return
			}
			dir := strings.TrimSuffix(filepath.Dir(event.Name), string(filepath.Separator)) + string(filepath.Separator)
			w.mu.Lock()
			wanted := w.names[event.Name] || w.names[dir]
			w.mu.Unlock()
			if wanted {
				w.signal()
			}
		case <-notify.Errors:
			w.signal() // Events may have been lost.
		}
	}
}

func (w *Watcher) signal() {
	select {
	case w.touched <- struct{}{}:
	default:
	}
}

// Close ends the watches.
func (w *Watcher) Close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}
