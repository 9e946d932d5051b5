package hostconfig

import (
	"maps"
	"path"
	"slices"
	"strings"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// claim is what a config puts at a path.
type claim struct {
	// by is the part of the config that names or generates it.
	by value
	// isLeaf is set if nothing can be below it.
	isLeaf bool
}

// checkPath refuses a path that is not absolute and clean, so that each has one spelling.
func (v value) checkPath(name string) {
	switch {
	case strings.ContainsFunc(name, textformat.IsControl):
		v.fail("the path has a control character; remove it")
	case !path.IsAbs(name):
		v.fail("%q is not an absolute path; start it with /", name)
	case path.Clean(name) == "/":
		v.fail("%q is the root directory; name something in it", name)
	case path.Clean(name) != name:
		v.fail("%q is not a clean path; write it without . or .., a double / or a final /", name)
	case len(name) > maxPathBytes || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxNameBytes }):
		v.fail("the path is too long; keep it within %d bytes, and each name in it within %d", maxPathBytes, maxNameBytes)
	}
}

func (r *renderer) claim(name string, c claim) {
	c.by.checkPath(name)
	if first, taken := r.claims[name]; taken {
		c.by.fail("the path belongs to %s; remove one of the two, or choose another path", first.by.at)
	}
	r.claims[name] = c
}

// checkParents refuses a path below something that is not a directory.
func (r *renderer) checkParents() {
	for _, name := range slices.Sorted(maps.Keys(r.claims)) {
		by := r.claims[name].by
		if by.failed() {
			return
		}
		for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
			if parent := r.claims[name[:end]]; parent.isLeaf {
				by.fail("%s is below %s, which %s makes a file, a link or absent; remove one of the two", name, name[:end], parent.by.at)
			}
		}
	}
}
