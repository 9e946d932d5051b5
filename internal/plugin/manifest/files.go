package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on one file. A list of thousands of real Nodes is large.
const (
	maxConfigFileBytes = 32 << 20
	maxNodeFileBytes   = 256 << 20
)

// Input names files as kubectl's flags do.
type Input struct {
	// Paths are files, directories, patterns, or "-" for Stdin.
	Paths     []string
	Recursive bool
	// MayBeEmpty accepts a directory that has no manifest at any depth.
	MayBeEmpty bool
	// Kustomize is a directory to build.
	Kustomize string
	Stdin     io.Reader
	// Warn is called for input that is accepted but may be a mistake.
	Warn func(format string, args ...any)
}

// objects returns the objects of all files, in the order in which kubectl applies them.
func (in Input) objects(limit int64) ([]object, error) {
	if in.Kustomize != "" {
		return in.build(limit)
	}
	var all []object
	for _, path := range in.Paths {
		files, err := in.expand(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			objects, err := in.read(file, limit)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

func (in Input) expand(path string) (files []string, err error) {
	if path == "-" {
		return []string{path}, nil
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return nil, fmt.Errorf("%s: URLs are not read; download the file, or pipe it to -f -", path)
	}
	roots := []string{path}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		roots, _ = filepath.Glob(path) // a malformed pattern matches nothing
		if len(roots) == 0 {
			return nil, fmt.Errorf("the path %s does not exist", path)
		}
	}
	for _, root := range roots {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			files = append(files, root)
			continue
		}
		root += string(filepath.Separator) // follows a link to a directory
		err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && file != root && !in.Recursive:
				return filepath.SkipDir
			case !entry.IsDir() && isManifestName(file):
				files = append(files, file)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(files) == 0 && in.MayBeEmpty {
		deep := in
		deep.Recursive, deep.MayBeEmpty = true, false
		if below, _ := deep.expand(path); len(below) == 0 {
			return nil, nil
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no .yaml, .yml or .json file; -R also reads its subdirectories", path)
	}
	return files, nil
}

func (in Input) read(path string, limit int64) ([]object, error) {
	var data []byte
	var err error
	if path == "-" {
		path = "standard input"
		data, err = readAtMost(in.Stdin, path, limit)
	} else {
		data, err = readFile(path, limit)
	}
	if err != nil {
		return nil, err
	}
	isUTF16 := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
	if !isUTF16 && !utf8.Valid(data) {
		in.Warn("%s is not UTF-8, so kubectl replaces some of its characters with U+FFFD; save it as UTF-8", path)
	}
	data, err = toUTF8(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return decode(path, data, kubectl)
}

func isManifestName(file string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(file))
}

func toUTF8(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return data, err
}

func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, tooLarge(path, limit)
	}
	return readAtMost(file, path, limit)
}

func readAtMost(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(name, limit)
	}
	return data, err
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s is larger than %d MiB; split it into several files", name, limit>>20)
}
