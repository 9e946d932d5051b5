package goapi

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"nodeconfig.dev/nodeconfig/test/harness"
	"nodeconfig.dev/nodeconfig/test/internal/released"
)

// supportedTrees are the directories whose packages are meant for users and may
// grow. Every other package that can be imported from outside is frozen.
var supportedTrees = []string{"agent", "apis", "generated"}

func supported(path string) bool {
	tree, _, _ := strings.Cut(path, "/")
	return slices.Contains(supportedTrees, tree)
}

// exportedPackage is a package that other modules can import and that exports something.
type exportedPackage struct {
	types      *types.Package
	deprecated bool
}

// load returns a module's exported packages by their path inside the module.
func load(t *testing.T, dir string) map[string]exportedPackage {
	t.Helper()
	config := &packages.Config{Context: t.Context(), Dir: dir, Mode: packages.NeedName | packages.NeedModule | packages.NeedFiles}
	all, err := packages.Load(config, "./...")
	require.NoError(t, err)
	var importable []string
	for _, pkg := range all {
		if pkg.Name != "main" && !slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			importable = append(importable, pkg.PkgPath)
		}
	}

	config.Mode |= packages.NeedTypes
	loaded, err := packages.Load(config, importable...)
	require.NoError(t, err)
	exported := map[string]exportedPackage{}
	for _, pkg := range loaded {
		require.Empty(t, pkg.Errors, "%s in %s", pkg.PkgPath, dir)
		if slices.ContainsFunc(pkg.Types.Scope().Names(), ast.IsExported) {
			path := strings.TrimPrefix(pkg.PkgPath, pkg.Module.Path+"/")
			exported[path] = exportedPackage{types: pkg.Types, deprecated: isDeprecated(t, pkg.GoFiles)}
		}
	}
	require.NotEmpty(t, exported, dir)
	return exported
}

var deprecationParagraph = regexp.MustCompile(`(^|\n\n)Deprecated: `)

func isDeprecated(t *testing.T, files []string) bool {
	t.Helper()
	return slices.ContainsFunc(files, func(name string) bool {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.PackageClauseOnly|parser.ParseComments)
		require.NoError(t, err)
		return deprecationParagraph.MatchString(file.Doc.Text())
	})
}

// violations lists the ways in which the current API breaks the compatibility rules.
func violations(previous, current map[string]exportedPackage) (found []string) {
	add := func(path, format string, args ...any) { found = append(found, path+": "+fmt.Sprintf(format, args...)) }
	for _, path := range slices.Sorted(maps.Keys(previous)) {
		if _, ok := current[path]; !ok {
			add(path, "the package was removed")
		}
	}
	for _, path := range slices.Sorted(maps.Keys(current)) {
		before, existed := previous[path]
		if !existed {
			if !supported(path) {
				add(path, "a new exported package; move it below an internal directory")
			}
			continue
		}
		if !supported(path) && !current[path].deprecated {
			add(path, `the package comment needs a "Deprecated:" paragraph`)
		}
		for _, change := range apidiff.Changes(before.types, current[path].types).Changes {
			switch {
			case !change.Compatible:
				add(path, "incompatible change: %s", change.Message)
			case !supported(path):
				add(path, "a deprecated package must not grow; use an internal package: %s", change.Message)
			}
		}
	}
	return found
}

func TestExportedAPIIsCompatibleWithTheRelease(t *testing.T) {
	current := load(t, harness.Path(t))
	for _, violation := range violations(load(t, released.Source(t)), current) {
		t.Error(violation)
	}

	docs, err := os.ReadFile(harness.Path(t, "docs", "development.md"))
	require.NoError(t, err)
	listed := slices.DeleteFunc(slices.Sorted(maps.Keys(current)), supported)
	for _, tree := range supportedTrees {
		listed = append(listed, tree+"/...")
	}
	for _, path := range listed {
		assert.True(t, strings.Contains(string(docs), "`"+path+"`"), "docs/development.md must list %s", path)
	}
}

func TestEachKindOfViolationIsFound(t *testing.T) {
	const deprecated = "// Package p is old.\n//\n// Deprecated: do not use it.\n"
	module := func(sources map[string]string) map[string]exportedPackage {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.test/m\ngo 1.26\n"), 0o600))
		for path, source := range sources {
			require.NoError(t, os.MkdirAll(filepath.Join(dir, path), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, path, "p.go"), []byte(source), 0o600))
		}
		return load(t, dir)
	}
	previous := module(map[string]string{
		"apis/grows":       "package p; type T struct{ A int }",
		"apis/breaks":      "package p; type T struct{ A, B int32 }",
		"apis/removed":     "package p; func F() {}",
		"old/same":         "package p; func F() {}",
		"old/unmarked":     "package p; func F() {}",
		"old/grows":        "package p; type T struct{}",
		"old/breaks":       "package p; func F() {}",
		"internal/changes": "package p; func F() {}",
	})
	current := module(map[string]string{
		"apis/grows":       "package p; type T struct{ A, B int }",
		"apis/breaks":      "package p; type T struct{ A int64 }",
		"apis/added":       "package p; func F() {}",
		"old/same":         deprecated + "package p; func F() {}; func private() {}",
		"old/unmarked":     "package p; func F() {}",
		"old/grows":        deprecated + "package p; type T struct{}; func (T) M() {}",
		"old/breaks":       deprecated + "package p; func F(int) {}",
		"internal/changes": "package p; func G() {}",
		"added":            "package p; func F() {}",
		"onlytests":        "package p",
	})
	assert.ElementsMatch(t, []string{
		"apis/breaks: incompatible change: T.A: changed from int32 to int64",
		"apis/breaks: incompatible change: T.B: removed",
		"apis/removed: the package was removed",
		`old/unmarked: the package comment needs a "Deprecated:" paragraph`,
		"old/grows: a deprecated package must not grow; use an internal package: T.M: added",
		"old/breaks: incompatible change: F: changed from func() to func(int)",
		"added: a new exported package; move it below an internal directory",
	}, violations(previous, current))
}
