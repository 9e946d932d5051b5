// Package version tells which build a program is. It may import only the standard library.
package version

import (
	"runtime/debug"
	"strings"
)

// maxLength is the limit of the version in an agent's report.
const maxLength = 128

// Header has the server's version in each of its answers. kube-apiserver passes it on.
const Header = "X-Nodeconfig-Version"

// stamped is set by the Makefile, through the linker.
var stamped string

// Get returns the version that make has stamped, or else the module's version, as
// after go install. It is one word of printable ASCII, so a report can carry it.
func Get() string {
	build, _ := debug.ReadBuildInfo()
	return choose(stamped, build)
}

func choose(version string, build *debug.BuildInfo) string {
	if version == "" && build != nil && build.Main.Version != "(devel)" {
		version = build.Main.Version
	}
	if version == "" {
		return "dev"
	}
	version = strings.Map(func(r rune) rune {
		if r < '!' || r > '~' {
			return '-'
		}
		return r
	}, version)
	return version[:min(len(version), maxLength)]
}
