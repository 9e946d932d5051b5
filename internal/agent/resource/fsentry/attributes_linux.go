package fsentry

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// createUnnamed returns a file that no directory lists until name is called.
func createUnnamed(like, temporary string) (file *os.File, name func(string) error, err error) {
	file, err = os.OpenFile(like, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return createNamed(temporary)
	}
	return file, func(path string) error {
		return unix.Linkat(unix.AT_FDCWD, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	}, err
}

func readXattrs(path string) (map[string][]byte, error) {
	names, err := sized(func(buffer []byte) (int, error) { return unix.Llistxattr(path, buffer) })
	if errors.Is(err, unix.EOPNOTSUPP) || err == nil && len(names) == 0 {
		return nil, nil
	}
	xattrs := map[string][]byte{}
	for name := range strings.FieldsFuncSeq(string(names), func(r rune) bool { return r == 0 }) {
		// The kernel computes these two from the content.
		if err == nil && name != "security.ima" && name != "security.evm" {
			xattrs[name], err = sized(func(buffer []byte) (int, error) { return unix.Lgetxattr(path, name, buffer) })
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the extended attributes: %w", err)
	}
	return xattrs, nil
}

// sized asks for the size first, and then for the value.
func sized(get func([]byte) (int, error)) ([]byte, error) {
	size, err := get(nil)
	if err != nil || size == 0 {
		return []byte{}, err
	}
	buffer := make([]byte, size)
	size, err = get(buffer)
	return buffer[:max(size, 0)], err
}

func setXattr(path, name string, value []byte) error { return unix.Lsetxattr(path, name, value, 0) }
func removeXattr(path, name string) error            { return unix.Lremovexattr(path, name) }

// isMountPoint is false before Linux 5.8, where a change finds out and fails.
func isMountPoint(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
