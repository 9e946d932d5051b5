package fsentry

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/pmezard/go-difflib/difflib"
)

const (
	// A comparison can take quadratic time, and only its start fits in a report.
	maxComparedBytes = 256 << 10
	maxComparedLines = 4000
)

// publicDiff returns a unified diff, or nothing unless everyone on the node may read both versions.
func publicDiff(root, path string, found, target entry, content []byte) string {
	if found.Type != File || found.Mode&0o004 == 0 || target.Mode&0o004 == 0 || !everyoneReaches(root, path) {
		return ""
	}
	file, err := openNoFollow(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	// The digest shows that this is still the file whose mode was seen.
	current, err := io.ReadAll(io.LimitReader(file, maxComparedBytes+1))
	if err != nil || digestOf(current) != found.Digest || !isShortText(current) || !isShortText(content) {
		return ""
	}
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(current), B: lines(content), FromFile: "node", ToFile: "config", Context: 2})
	return text
}

// everyoneReaches also refuses an ACL, which can shut out single users.
func everyoneReaches(root, path string) bool {
	for at := path; at != root && at != filepath.Dir(at); at = filepath.Dir(at) {
		info, err := os.Lstat(at)
		xattrs, xattrErr := readXattrs(at)
		if err != nil || xattrErr != nil || xattrs[accessACL] != nil {
			return false
		}
		if needed := map[bool]os.FileMode{true: 0o011, false: 0o044}[info.IsDir()]; info.Mode()&needed != needed {
			return false
		}
	}
	return true
}

func isShortText(content []byte) bool {
	return len(content) <= maxComparedBytes && bytes.Count(content, []byte("\n")) <= maxComparedLines &&
		utf8.Valid(content) && !bytes.Contains(content, []byte{0})
}

func lines(content []byte) []string {
	var all []string
	for line := range strings.Lines(string(content)) {
		if !strings.HasSuffix(line, "\n") {
			line += "\n\\ No newline at end of file\n"
		}
		all = append(all, line)
	}
	return all
}
