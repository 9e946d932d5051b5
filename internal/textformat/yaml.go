package textformat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v2"
)

// notText matches what YAML 1.1 reads as a merge key, a default value, a number or a
// time. The library does not quote the first two, or values that Go cannot represent.
var notText = regexp.MustCompile(`^(<<|=|[-+]?0[xb][[:xdigit:]_]+|[-+]?\d[\d_]*(\.[\d_]*([eE][-+]\d+)?)?|\d{4}-\d\d?-\d\d?([Tt ][-+:.\dZ ]+)?)$`)

// YAML writes a value that readers of YAML 1.1 and 1.2 agree on. The library
// offers no control over how a scalar is written, so scalars that it would write
// wrongly are encoded as placeholders and replaced afterwards.
func YAML(value any) ([]byte, error) {
	data, err := yaml.Marshal(value)
	if err != nil {
		return nil, err
	}
	// A document cannot contain its own digest, so no text is mistaken for a placeholder.
	r := respeller{prefix: fmt.Sprintf("z%.12x", sha256.Sum256(data))}
	value = r.value(value)
	if len(r.pairs) == 0 {
		return data, nil
	}
	data, err = yaml.Marshal(value)
	return []byte(strings.NewReplacer(r.pairs...).Replace(string(data))), err
}

type respeller struct {
	prefix string
	// pairs has each placeholder, followed by the spelling that it stands for.
	pairs []string
}

func (r *respeller) placeholder(spelt string) string {
	name := fmt.Sprintf("%s%.12xz", r.prefix, sha256.Sum256([]byte(spelt)))
	r.pairs = append(r.pairs, name, spelt)
	return name
}

// value returns a copy with placeholders.
func (r *respeller) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		members := make(map[string]any, len(value))
		for key, member := range value {
			members[r.text(key)] = r.value(member)
		}
		return members
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.value(item)
		}
		return items
	case string:
		return r.text(value)
	case json.Number, float64:
		// In YAML 1.1, a float needs a point.
		if digits, exponent, found := strings.Cut(spelling(value), "e"); found && !strings.Contains(digits, ".") {
			return r.placeholder(digits + ".0e" + exponent)
		}
	}
	return value
}

func (r *respeller) text(text string) string {
	if notText.MatchString(text) && spelling(text) == text {
		return r.placeholder(strconv.Quote(text))
	}
	return text
}

// spelling returns how the library writes a scalar. Encoding a scalar cannot fail.
func spelling(scalar any) string {
	data, _ := yaml.Marshal(scalar)
	return strings.TrimSuffix(string(data), "\n")
}
