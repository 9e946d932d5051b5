package textformat

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	bareVariable = regexp.MustCompile(`^[\w./:,@%+=-]*$`)
	// variableEscapes are the escapes within double quotes that sh and systemd share.
	variableEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
)

// Env writes a map of scalars as NAME=VALUE lines, which mean the same to sh and to
// systemd's EnvironmentFile. Errors give their path below at.
func Env(value any, at *field.Path) ([]byte, error) {
	variables, isMap := value.(map[string]any)
	if !isMap {
		return nil, fmt.Errorf("%s: an Env file is a map; write NAME: VALUE", at)
	}
	var out bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		text, err := scalar(variables[name])
		switch {
		case !variableName.MatchString(name):
			return nil, fmt.Errorf("%s: is not the name of a variable; use letters, digits and _, and do not start with a digit", at.Key(name))
		case err != nil:
			return nil, fmt.Errorf("%s: Env has no lists, maps or nulls; write text, a number or a boolean", at.Key(name))
		case strings.ContainsFunc(text, IsControl):
			return nil, fmt.Errorf("%s: an Env value cannot have a line break or a control character; remove it", at.Key(name))
		case !bareVariable.MatchString(text):
			text = `"` + variableEscapes.Replace(text) + `"`
		}
		fmt.Fprintf(&out, "%s=%s\n", name, text)
	}
	return out.Bytes(), nil
}
