//go:build !unix

package atomicfile

import "os"

// Only Unix can sync a directory or change a file's owner.

// SyncDir does nothing.
func SyncDir(string) error { return nil }

func copyOwner(*os.File, string) error { return nil }
