//go:build !unix

package fsentry

import (
	"io/fs"
	"os"
	"path/filepath"
)

// These systems have no owners or link counts that the agent could keep.

func ownersOf(fs.FileInfo) (uid, gid int)        { return -1, -1 }
func newOwners(string) (uid, gid int)            { return -1, -1 }
func linksOf(fs.FileInfo) int                    { return 1 }
func openNoFollow(path string) (*os.File, error) { return os.Open(path) }
func writable(string) bool                       { return true }
func sameMount(a, b string) bool                 { return filepath.VolumeName(a) == filepath.VolumeName(b) }
