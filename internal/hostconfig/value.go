package hostconfig

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// value is a part of a decoded config, with its path. Its methods read it as one type.
// They record the config's first error and return a zero value, so callers carry on.
// A null counts as not written, as it does when configs are merged.
type value struct {
	raw      any
	at       *field.Path
	firstErr *error
}

func (v value) written() bool { return v.raw != nil }

func (v value) failed() bool { return *v.firstErr != nil }

// failWith records an error that already has its path. It ignores nil.
func (v value) failWith(err error) {
	if !v.failed() {
		*v.firstErr = err
	}
}

func (v value) fail(format string, args ...any) {
	if !v.failed() {
		v.failWith(fmt.Errorf("%s: %s", v.at, fmt.Sprintf(format, args...)))
	}
}

// as returns the value if it is a T. remedy completes "is a list; write ...".
func as[T any](v value, remedy string) T {
	typed, ok := v.raw.(T)
	if !ok && v.written() {
		v.fail("is %s; write %s", v.kind(), remedy)
	}
	return typed
}

func (v value) kind() string {
	switch raw := v.raw.(type) {
	case nil:
		return "missing"
	case string:
		return "text"
	case bool:
		return "a boolean"
	case []any:
		return "a list"
	case map[string]any:
		if _, found := raw[textformat.SecretKey]; found {
			return "a secret, which only a file's data and values can refer to"
		}
		return "a map"
	}
	return "a number"
}

// only checks that the value is a map with no other fields than these.
func (v value) only(fields []string) {
	for _, name := range slices.Sorted(maps.Keys(as[map[string]any](v, "a map"))) {
		switch {
		case slices.Contains(fields, name):
		case len(fields) == 0:
			v.fail("has the unknown field %q; write {}", name)
		default:
			v.get(name).fail("is an unknown field; correct its spelling to one of %s", strings.Join(fields, ", "))
		}
	}
}

func (v value) get(name string) value {
	members, _ := v.raw.(map[string]any)
	return value{raw: members[name], at: v.at.Child(printable(name)), firstErr: v.firstErr}
}

// entries yields the members of a map by name, until there is an error.
func (v value) entries() iter.Seq2[string, value] {
	members := as[map[string]any](v, "a map by name")
	return func(yield func(string, value) bool) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			member := value{raw: members[name], at: v.at.Key(printable(name)), firstErr: v.firstErr}
			if v.failed() || member.written() && !yield(name, member) {
				return
			}
		}
	}
}

// items yields the items of a list, until there is an error.
func (v value) items() iter.Seq[value] {
	items := as[[]any](v, "a list, as in [a, b]")
	return func(yield func(value) bool) {
		for i, raw := range items {
			item := value{raw: raw, at: v.at.Index(i), firstErr: v.firstErr}
			if !item.written() {
				item.fail("is null; remove it from the list")
			}
			if v.failed() || !yield(item) {
				return
			}
		}
	}
}

func (v value) text() string { return as[string](v, "text, in quotes") }

func (v value) boolean() bool { return as[bool](v, "true or false, without quotes") }

func (v value) optionalBoolean() *bool {
	if !v.written() {
		return nil
	}
	return new(v.boolean())
}

// setting reads a scalar that goes after the = of a line, in a format with no quoting.
func (v value) setting() string {
	switch raw := v.raw.(type) {
	case bool:
		return strconv.FormatBool(raw)
	case int64:
		return strconv.FormatInt(raw, 10)
	case json.Number:
		if !strings.Contains(raw.String(), ".") || strings.ContainsAny(raw.String(), "eE") {
			v.fail("is a number that YAML may have rounded; put it in quotes")
		}
		return raw.String()
	}
	text := as[string](v, "text or a number")
	switch {
	case strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && textformat.IsControl(r) }):
		v.fail("has a line break or a control character; remove it")
	case strings.TrimSpace(text) != text:
		v.fail("starts or ends with a space, which would be dropped; remove it")
	case strings.HasSuffix(text, `\`):
		v.fail(`ends with \, which would join the next line to it; remove it`)
	case len(text) > maxSettingBytes:
		v.fail("is longer than %d KiB; shorten it", maxSettingBytes>>10)
	}
	return text
}

// printable quotes a name that would not show well in a path.
func printable(name string) string {
	if name == "" || strings.ContainsFunc(name, textformat.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
