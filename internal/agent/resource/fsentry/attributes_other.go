//go:build !linux

package fsentry

import (
	"errors"
	"os"
)

// Nodes run Linux. Elsewhere the agent runs only in the sandbox, and sees no extended attributes.

func createUnnamed(_, temporary string) (*os.File, func(string) error, error) {
	return createNamed(temporary)
}

func readXattrs(string) (map[string][]byte, error) { return nil, nil }
func setXattr(string, string, []byte) error        { return errors.ErrUnsupported }
func removeXattr(string, string) error             { return errors.ErrUnsupported }

func isMountPoint(string) bool { return false }
