//go:build unix

package fsentry

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownersOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

func linksOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Nlink) }

// newOwners returns the owners that the kernel gives a new entry at path.
func newOwners(path string) (uid, gid int) {
	uid, gid = os.Geteuid(), os.Getegid()
	if dir, err := os.Stat(nearestDir(path)); err == nil && dir.Mode()&fs.ModeSetgid != 0 {
		_, gid = ownersOf(dir)
	}
	return uid, gid
}

// openNoFollow neither follows a link nor waits for a pipe that has just replaced the file.
func openNoFollow(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

func writable(dir string) bool { return unix.Access(dir, unix.W_OK) == nil }

// sameMount reports whether a rename can lead from one directory to the other. Two bind
// mounts can share a device, but Linux compares the mounts before it looks for the file.
func sameMount(a, b string) bool {
	var first, second unix.Stat_t
	if unix.Stat(a, &first) != nil || unix.Stat(b, &second) != nil || first.Dev != second.Dev {
		return false
	}
	const missing = WorkPrefix + "no such file"
	return !errors.Is(unix.Rename(filepath.Join(a, missing), filepath.Join(b, missing)), unix.EXDEV)
}
