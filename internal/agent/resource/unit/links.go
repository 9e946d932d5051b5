package unit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// links has the target of each symbolic link that enables a unit or gives it an alias,
// by its path below /etc/systemd/system. The unit's own file may be a link, and is not one of them.
type links map[string]string

func (k Enabled) path(link string) string {
	return filepath.Join(k.Systemd.Root, "etc", "systemd", "system", link)
}

func (k Enabled) links(name string) (links, error) {
	found := links{}
	err := fs.WalkDir(os.DirFS(k.path("")), ".", func(link string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && strings.HasSuffix(link, ".d"):
			return fs.SkipDir
		case entry.Type() != fs.ModeSymlink || link == name:
			return nil
		}
		target, err := os.Readlink(k.path(link))
		if entry.Name() == name || filepath.Base(target) == name {
			found[link] = target
		}
		return err
	})
	return found, err
}

func (k Enabled) setLinks(name string, want links) error {
	found, err := k.links(name)
	if err != nil {
		return err
	}
	for link, target := range found {
		if want[link] == target {
			continue
		}
		err = errors.Join(err, os.Remove(k.path(link)))
		if dir := filepath.Dir(link); dir != "." {
			_ = os.Remove(k.path(dir)) // It goes only if it is empty, as with systemd.
		}
	}
	for link, target := range want {
		if found[link] == target {
			continue
		}
		err = errors.Join(err, os.MkdirAll(filepath.Dir(k.path(link)), 0o755))
		// An alias that another unit has taken since stays that unit's.
		if linkErr := os.Symlink(target, k.path(link)); !errors.Is(linkErr, fs.ErrExist) {
			err = errors.Join(err, linkErr)
		}
	}
	return err
}

// keepingUnitFile puts back a unit's file that is a link, which systemd removes when it disables the unit.
func (k Enabled) keepingUnitFile(name string, disable func() error) error {
	target, notLink := os.Readlink(k.path(name))
	err := disable()
	if _, gone := os.Lstat(k.path(name)); notLink == nil && gone != nil {
		err = errors.Join(err, os.Symlink(target, k.path(name)))
	}
	return err
}
