package textformat

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// TOML writes a map as a document of at most MaxTextBytes. Errors give their path below at.
func TOML(value any, at *field.Path) ([]byte, error) {
	if _, isMap := value.(map[string]any); !isMap {
		return nil, fmt.Errorf("%s: a TOML document is a map; put the value under a key", at)
	}
	if err := checkTOML(value, at); err != nil {
		return nil, err
	}
	// Each table's header repeats the keys above it, so small data can make a large document.
	out := output{budget: &Budget{}}
	encoder := toml.NewEncoder(&out)
	encoder.Indent = ""
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("%s: %w", at, err)
	}
	return out.data, nil
}

// checkTOML finds what the library would drop or round.
func checkTOML(value any, at *field.Path) error {
	switch value := value.(type) {
	case nil:
		return fmt.Errorf("%s: TOML has no null; remove it, or give it a value", at)
	case json.Number:
		if _, err := value.Float64(); err != nil || !strings.ContainsAny(value.String(), ".eE") {
			return fmt.Errorf("%s: the number does not fit TOML's 64 bits; put it in quotes", at)
		}
	case []any:
		for i, item := range value {
			if err := checkTOML(item, at.Index(i)); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := checkTOML(value[key], at.Key(key)); err != nil {
				return err
			}
		}
	}
	return nil
}
