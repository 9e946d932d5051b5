// Package fsentry is the kind of resource for files, symbolic links and directories.
//
// A new version is completed out of sight and renamed into place, so no program that
// scans the directory sees anything else. The version that it replaces stays under
// another name on the same mount, so a rollback needs no free space.
//
// Of this module it may import atomicfile, engine and state.
package fsentry
