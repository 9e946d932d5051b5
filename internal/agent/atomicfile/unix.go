//go:build unix

package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// SyncDir makes the entries of a directory durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func copyOwner(file *os.File, target string) error {
	var want, have syscall.Stat_t
	err := syscall.Stat(target, &want)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = syscall.Fstat(int(file.Fd()), &have)
	}
	if err != nil {
		return fmt.Errorf("cannot read the owner of %s: %w", target, err)
	}
	// Some file systems refuse any chown, even one that changes nothing.
	if have.Uid == want.Uid && have.Gid == want.Gid {
		return nil
	}
	if err := file.Chown(int(want.Uid), int(want.Gid)); err != nil {
		return fmt.Errorf("cannot keep the owner %d:%d: %w; run the agent as root with CAP_CHOWN", want.Uid, want.Gid, err)
	}
	return nil
}
