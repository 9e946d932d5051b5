package fsentry

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// create makes a complete file at path, which is in a private directory. The file
// inherits from the directory like, as for a default ACL or an SELinux label. A
// trusted file is used unchecked after a power loss, so it is synced before it gets its name.
func create(path, like string, content io.Reader, attributes entry, trusted bool) error {
	file, name, err := createUnnamed(like, path+".part")
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil && trusted {
		err = file.Sync()
	}
	if err == nil {
		_ = os.Remove(path)
		err = name(path)
	}
	if err == nil {
		err = setAttributes(path, attributes)
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		_, _ = os.Remove(path), os.Remove(path+".part")
		return err
	}
	return nil
}

// createNamed is createUnnamed for a file system that has no unnamed files.
func createNamed(temporary string) (file *os.File, name func(string) error, err error) {
	_ = os.Remove(temporary)
	file, err = os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return file, func(path string) error { return os.Rename(temporary, path) }, err
}

func copyFile(from, to, like string, attributes entry) error {
	source, err := openNoFollow(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	return create(to, like, source, attributes, false)
}

func relink(from, to string) error {
	_ = os.Remove(to)
	return os.Link(from, to)
}

// A new entry inherits these attributes from its directory's default ACL.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// setAttributes sets only what differs, because some file systems refuse any such call.
func setAttributes(path string, want entry) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	isLink := info.Mode()&fs.ModeSymlink != 0
	chmod := func() error {
		if info, err := os.Lstat(path); err != nil || isLink || info.Mode()&modeBits == want.Mode {
			return err
		}
		return os.Chmod(path, want.Mode)
	}
	// The user's attributes need write access, which the mode may take away.
	if err := setXattrs(path, want, "user."); err != nil {
		return err
	}
	// The mode comes before the owner, because without CAP_FOWNER only the owner may set it.
	if err := chmod(); err != nil {
		return err
	}
	if uid, gid := ownersOf(info); uid != want.UID || gid != want.GID {
		if err := os.Lchown(path, want.UID, want.GID); err != nil {
			return fmt.Errorf("cannot keep the owner %d:%d: %w; run the agent as root with CAP_CHOWN", want.UID, want.GID, errors.Unwrap(err))
		}
	}
	if err := setXattrs(path, want, ""); err != nil {
		return err
	}
	// A new owner clears the setuid and setgid bits, and an ACL replaces others.
	return chmod()
}

// setXattrs covers the extended attributes whose names have the prefix.
func setXattrs(path string, want entry, prefix string) error {
	have, err := readXattrs(path)
	if err != nil {
		return err
	}
	for name, value := range want.Xattrs {
		if !strings.HasPrefix(name, prefix) || bytes.Equal(have[name], value) && have[name] != nil {
			continue
		}
		if err := setXattr(path, name, value); err != nil {
			return fmt.Errorf("cannot keep the extended attribute %s: %w", name, err)
		}
	}
	for _, name := range []string{accessACL, defaultACL} {
		if !strings.HasPrefix(name, prefix) || have[name] == nil || want.Xattrs[name] != nil || want.inherits {
			continue
		}
		if err := removeXattr(path, name); err != nil {
			return fmt.Errorf("cannot drop the inherited ACL: %w", err)
		}
	}
	return nil
}
