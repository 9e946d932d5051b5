package textformat

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// INI writes a map's scalars as keys, and then its maps as sections. Errors give their
// path below at.
//
// Readers of INI agree on no quoting, so text that would need some is refused. That
// is also why no library writes it: each quotes in a way that only it can read.
func INI(value any, at *field.Path) ([]byte, error) {
	document, isMap := value.(map[string]any)
	if !isMap {
		return nil, fmt.Errorf("%s: an INI file is a map; write keys, or sections that hold keys", at)
	}
	keys, sections := map[string]any{}, map[string]map[string]any{}
	for name, member := range document {
		if section, isSection := member.(map[string]any); isSection {
			sections[name] = section
		} else {
			keys[name] = member
		}
	}
	var out bytes.Buffer
	if err := writeINIKeys(&out, keys, at); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		if name == "" || !isBare(name) || strings.ContainsAny(name, "[]#;") {
			return nil, fmt.Errorf("%s: INI cannot have this section; use a name without [ ] # ; or control characters, and with no space at its ends", at.Key(name))
		}
		if out.Len() > 0 {
			out.WriteByte('\n')
		}
		fmt.Fprintf(&out, "[%s]\n", name)
		if err := writeINIKeys(&out, sections[name], at.Key(name)); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

func writeINIKeys(out *bytes.Buffer, keys map[string]any, at *field.Path) error {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		text, err := scalar(keys[key])
		var problem string
		switch {
		case key == "" || key == "-" || !isBare(key) || strings.ContainsAny(key, "=:[]#;\"'`\uFEFF"):
			problem = "INI cannot have this key; use one without = : [ ] # ; quotes or control characters, and with no space at its ends"
		case err != nil:
			problem = "INI has no lists, nulls or nested sections; write text, a number or a boolean"
		case !isBare(text):
			problem = "an INI value cannot have a line break, a control character or a space at its ends; remove it"
		case strings.ContainsAny(text, "#;") || strings.Contains(text, "%(") || strings.IndexAny(text, "\"'`") == 0 || strings.HasSuffix(text, `\`):
			problem = `some readers of INI take # ; %( a leading quote or a final \ for syntax; remove it, or write the file with a template and line`
		}
		if problem != "" {
			return fmt.Errorf("%s: %s", at.Key(key), problem)
		}
		fmt.Fprintf(out, "%s=%s\n", key, text)
	}
	return nil
}

// isBare reports whether text stays on its line, and survives the trimming of spaces.
func isBare(text string) bool {
	return !strings.ContainsFunc(text, IsControl) && strings.TrimSpace(text) == text
}
