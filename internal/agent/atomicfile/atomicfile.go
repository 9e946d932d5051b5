package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Staged is a file that has been written next to its target and has not replaced it yet.
type Staged struct {
	// Path is where the content can be read until Commit or Discard.
	Path   string
	target string
}

// Stage writes data next to target. If the target exists, the file gets its owner
// and group, and it is an error if the process may not set them.
func Stage(target string, data []byte, mode fs.FileMode) (*Staged, error) {
	staged := &Staged{Path: filepath.Join(filepath.Dir(target), ".nodeconfig-new."+filepath.Base(target)), target: target}
	staged.Discard()
	file, err := os.OpenFile(staged.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// The mode comes first, because only the owner may set it.
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(mode), copyOwner(file, target), file.Sync(), file.Close()); err != nil {
		staged.Discard()
		return nil, err
	}
	return staged, nil
}

// Commit replaces the target.
func (s *Staged) Commit() error {
	if err := os.Rename(s.Path, s.target); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(s.target))
}

// Discard removes the staged file. After Commit it does nothing.
func (s *Staged) Discard() {
	// If this fails, the next Stage tries again and reports the error.
	_ = os.Remove(s.Path)
}

// Write replaces path with data.
func Write(path string, data []byte, mode fs.FileMode) error {
	staged, err := Stage(path, data, mode)
	if err != nil {
		return err
	}
	defer staged.Discard()
	return staged.Commit()
}

// Remove deletes path durably. It is not an error if path does not exist.
func Remove(path string) error {
	switch err := os.Remove(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return SyncDir(filepath.Dir(path))
}
