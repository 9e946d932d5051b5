package hostfiles

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"nodeconfig.dev/nodeconfig/internal/hostconfig"
)

// Dir is a directory that was empty. Nothing that is written can leave it.
type Dir struct{ root *os.Root }

// Open creates the directory if it is missing. It refuses one that has anything in it,
// because a file of an earlier run would look like a file that the node gets.
func Open(name string) (*Dir, error) {
	if err := os.MkdirAll(name, 0o755); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty, so nothing was written; remove it, or name a new directory", name)
	}
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	return &Dir{root: root}, nil
}

// Close releases the directory.
func (d *Dir) Close() error { return d.root.Close() }

// Write writes one node's components below subdirectory, which may be ".". It returns
// the number of files and links. It sets no owners, and no setuid, setgid or sticky bits.
func (d *Dir) Write(subdirectory string, hosts []*hostconfig.Host) (int, error) {
	local := func(name string) string { return filepath.Join(subdirectory, filepath.FromSlash(name)) }
	// Every directory is made before any link, so that nothing is written through a link.
	var files []hostconfig.File
	directories := []string{"/"}
	for _, host := range hosts {
		for _, directory := range host.Directories {
			directories = append(directories, directory.Path)
		}
		for _, file := range host.Files {
			if !file.Absent {
				files, directories = append(files, file), append(directories, path.Dir(file.Path))
			}
		}
	}
	for _, directory := range directories {
		if err := d.root.MkdirAll(local(directory), 0o755); err != nil {
			return 0, err
		}
	}
	for _, file := range files {
		err := d.create(local(file.Path), file)
		if errors.Is(err, fs.ErrExist) {
			return 0, fmt.Errorf("two components need %s, or two paths differ only in case; give each path one owner", file.Path)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(files), nil
}

// create fails if there is anything at name, so it never follows a link.
func (d *Dir) create(name string, file hostconfig.File) error {
	if file.Symlink != "" {
		return d.root.Symlink(file.Symlink, name)
	}
	mode := fs.FileMode(0o644)
	switch {
	case file.Mode != nil:
		mode = file.Mode.Perm()
	case file.UsesSecret:
		mode = 0o600
	}
	out, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.Write(file.Content)
	return errors.Join(err, out.Chmod(mode), out.Close())
}
