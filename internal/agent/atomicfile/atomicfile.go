package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces path with data, in a file that only its owner may read.
func Write(path string, data []byte) error {
	temporary := temporaryPath(path)
	// If a removal fails, the next OpenFile reports it.
	_ = os.Remove(temporary)
	defer func() { _ = os.Remove(temporary) }()
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

func temporaryPath(path string) string {
	return filepath.Join(filepath.Dir(path), ".nodeconfig-new."+filepath.Base(path))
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
