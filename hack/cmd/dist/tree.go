package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// modified is the time of every file, so that archives can be reproduced. Zip has no earlier year.
var modified = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// tree has the entries of an archive, by their path in it.
type tree map[string]entry

type entry struct {
	content []byte
	mode    fs.FileMode
}

// add reads a file or a directory into the tree, under the name. It leaves out what skip, if given, names.
func (t tree) add(name, source string, skip func(name string) bool) error {
	return filepath.WalkDir(source, func(file string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		relative, err := filepath.Rel(source, file)
		if err != nil {
			return err
		}
		target := path.Join(name, filepath.ToSlash(relative))
		if skip != nil && skip(target) {
			return nil
		}
		info, err := os.Stat(file)
		if err != nil {
			return err
		}
		e := entry{mode: 0o644}
		if info.Mode()&0o100 != 0 {
			e.mode = 0o755
		}
		e.content, err = os.ReadFile(file)
		t[target] = e
		return err
	})
}

func (t tree) writeTar(w io.Writer) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		e := t[name]
		header := &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: int64(e.mode.Perm()), Size: int64(len(e.content)), ModTime: modified}
		if e.mode.IsDir() {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (t tree) writeTarGz(w io.Writer) error {
	compressed := gzip.NewWriter(w)
	if err := t.writeTar(compressed); err != nil {
		return err
	}
	return compressed.Close()
}

func (t tree) writeZip(w io.Writer) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: modified}
		header.SetMode(t[name].mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(t[name].content); err != nil {
			return err
		}
	}
	return archive.Close()
}
