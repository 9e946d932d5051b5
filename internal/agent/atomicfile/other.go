//go:build !unix

package atomicfile

// SyncDir does nothing, because only Unix can sync a directory.
func SyncDir(string) error { return nil }
