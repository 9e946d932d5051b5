package textformat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// Decode reads a JSON object. Whole numbers become int64, so that templates can
// compare them. Other numbers stay json.Number, which prints as it was written.
func Decode(config []byte) (map[string]any, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(config))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more text after the JSON object")
	}
	withIntegers(object)
	return object, nil
}

func withIntegers(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = withIntegers(item)
		}
	case []any:
		for i, item := range value {
			value[i] = withIntegers(item)
		}
	case json.Number:
		if integer, err := value.Int64(); err == nil {
			return integer
		}
	}
	return value
}

// JSON writes a value as an indented document.
func JSON(value any) ([]byte, error) { return encodeJSON(value, "  ") }

func encodeJSON(value any, indent string) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	err := encoder.Encode(value)
	return out.Bytes(), err
}
