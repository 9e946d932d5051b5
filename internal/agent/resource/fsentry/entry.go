package fsentry

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

// Type is what is at a path. The names are stored.
type Type string

// The types that can be wanted. Anything else, such as a socket, is special.
const (
	Absent    Type = "absent"
	File      Type = "file"
	Symlink   Type = "symbolic link"
	Directory Type = "directory"
	special   Type = "special file"
)

const modeBits = fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// entry describes what is at a path, or should be.
type entry struct {
	Type Type `json:"type"`
	// Digest is of a file's content, and Target is of a link.
	Digest string            `json:"digest,omitempty"`
	Target string            `json:"target,omitempty"`
	Mode   fs.FileMode       `json:"mode,omitempty"`
	UID    int               `json:"uid"`
	GID    int               `json:"gid"`
	Xattrs map[string][]byte `json:"xattrs,omitempty"`

	// inherits is set for a new entry, which takes its ACL from its directory.
	inherits bool
	// info is nil unless the entry has been observed.
	info fs.FileInfo
}

// observe does not follow a link at the end of the path.
func observe(path string) (entry, error) {
	info, err := os.Lstat(path)
	if isMissing(err) {
		return entry{Type: Absent}, nil
	}
	if err != nil {
		return entry{}, err
	}
	e := entry{Type: special, Mode: info.Mode() & modeBits, info: info}
	e.UID, e.GID = ownersOf(info)
	switch {
	case info.Mode().IsRegular():
		e.Type = File
		e.Digest, err = digestFile(path)
	case info.IsDir():
		e.Type = Directory
	case info.Mode()&fs.ModeSymlink != 0:
		e.Type, e.Mode = Symlink, 0
		e.Target, err = os.Readlink(path)
	}
	if err == nil {
		e.Xattrs, err = readXattrs(path)
	}
	return e, err
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func digestFile(path string) (string, error) {
	file, err := openNoFollow(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	// Hiding the file's WriteTo makes the copy use this small buffer.
	_, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, make([]byte, 4<<10))
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

// differences says how e differs from want, or returns "". It never quotes content.
func (e entry) differences(want entry) string {
	switch {
	case e.Type == want.Type:
	case e.Type == Absent:
		return "is missing"
	case want.Type == Absent:
		return "should not exist"
	default:
		return fmt.Sprintf("is a %s, not a %s", e.Type, want.Type)
	}
	if e.Type == Absent {
		return ""
	}
	var parts []string
	if e.Digest != want.Digest {
		parts = append(parts, "content differs")
	}
	if e.Target != want.Target {
		parts = append(parts, fmt.Sprintf("points to %s, not %s", e.Target, want.Target))
	}
	if e.Mode != want.Mode {
		parts = append(parts, fmt.Sprintf("mode is %s, not %s", octal(e.Mode), octal(want.Mode)))
	}
	if e.UID != want.UID || e.GID != want.GID {
		parts = append(parts, fmt.Sprintf("owner is %d:%d, not %d:%d", e.UID, e.GID, want.UID, want.GID))
	}
	if !maps.EqualFunc(e.Xattrs, want.Xattrs, slices.Equal) {
		parts = append(parts, "extended attributes differ")
	}
	return strings.Join(parts, "; ")
}

func octal(mode fs.FileMode) string {
	bits := uint32(mode.Perm())
	for flag, bit := range map[fs.FileMode]uint32{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return fmt.Sprintf("%04o", bits)
}
