package textformat

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"unicode"
	"unicode/utf8"
)

// functions returns what templates can call, in addition to Go's functions. The value
// comes last in each, so that it can be piped in.
func (e *execution) functions() template.FuncMap {
	return template.FuncMap{
		"json":    quoting(e, valueCost, jsonValue),
		"yaml":    quoting(e, yamlValueCost, yamlDocument),
		"toml":    quoting(e, valueCost, tomlValue),
		"tomlKey": quoting(e, valueCost, func(key string) (string, error) { return tomlKey(key), nil }),
		"shell":   quoting(e, valueCost, shellWord),
		"word":    quoting(e, valueCost, func(value any) (string, error) { return plain(value, false) }),
		"line":    quoting(e, valueCost, func(value any) (string, error) { return plain(value, true) }),

		"default": func(fallback, value any) any {
			if value == nil {
				return fallback
			}
			return value
		},
		"fail": func(message string) (string, error) {
			return "", &quotingError{full: message, safe: "the template refuses the config"}
		},
		"join":      e.join,
		"indent":    e.indent,
		"contains":  e.contains,
		"hasPrefix": func(prefix, text string) bool { return strings.HasPrefix(text, prefix) },
		"secret":    e.secret,
		"base64":    e.base64,
	}
}

// base64 takes any bytes, so it also suits a secret that is not text.
func (e *execution) base64(text string) (string, error) {
	return e.produce(measure(text), valueCost, func() (string, error) { return base64.StdEncoding.EncodeToString([]byte(text)), nil })
}

// quoting wraps a function that writes a value as text.
func quoting[T any](e *execution, costPerValue int, write func(T) (string, error)) func(T) (string, error) {
	return func(value T) (string, error) {
		// Part of a secret can be invalid too, and an encoder would replace its bytes.
		if text, ok := any(value).(string); ok && e.usedSecret && !utf8.ValidString(text) {
			return "", errNotUTF8
		}
		return e.produce(measure(value), costPerValue, func() (string, error) { return write(value) })
	}
}

func (e *execution) secret(name string) (string, error) {
	value, found := e.Secrets[name]
	if !found {
		return "", unknownSecret(name, e.Secrets)
	}
	e.usedSecret = true
	e.longest = max(e.longest, len(value))
	return string(value), e.Budget.spend(len(value) * byteCost)
}

func (e *execution) contains(part, text string) (bool, error) {
	if err := e.Budget.spend(len(text)); err != nil {
		return false, err
	}
	return strings.Contains(text, part), nil
}

const (
	errNoValue   safeError = "there is no value; set the key in the config, or use default"
	errNotScalar safeError = "the value is a list or a map; use range, join or json"
	errNotUTF8   safeError = "the value is not UTF-8 text; store the secret as text, or print it with no function"
)

func jsonValue(value any) (string, error) {
	data, err := encodeJSON(value, "")
	return strings.TrimSuffix(string(data), "\n"), err
}

func yamlDocument(value any) (string, error) {
	data, err := YAML(value)
	return strings.TrimSuffix(string(data), "\n"), err
}

// tomlValue writes any value on one line. TOML libraries write only documents.
func tomlValue(value any) (string, error) {
	var items []string
	switch value := value.(type) {
	case nil:
		return "", errNoValue
	case string:
		return tomlString(value), nil
	case []any:
		for _, item := range value {
			text, err := tomlValue(item)
			if err != nil {
				return "", err
			}
			items = append(items, text)
		}
		return "[" + strings.Join(items, ", ") + "]", nil
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			text, err := tomlValue(value[key])
			if err != nil {
				return "", err
			}
			items = append(items, tomlKey(key)+" = "+text)
		}
		return "{" + strings.Join(items, ", ") + "}", nil
	default:
		return scalar(value)
	}
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func tomlKey(key string) string {
	if bareKey.MatchString(key) {
		return key
	}
	return tomlString(key)
}

func tomlString(text string) string {
	var out strings.Builder
	out.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case unicode.IsControl(r):
			fmt.Fprintf(&out, `\u%04X`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String() + `"`
}

func shellWord(value any) (string, error) {
	text, err := scalar(value)
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'", err
}

// plain is for formats without quoting. It rejects a value that would end the word
// or the line, because there is no safe way to write one.
func plain(value any, spaces bool) (string, error) {
	text, err := scalar(value)
	switch {
	case err != nil:
		return "", err
	case strings.ContainsFunc(text, IsControl):
		return "", badText(text, "has a line break or a control character; remove it from the config")
	case !spaces && (text == "" || strings.ContainsFunc(text, unicode.IsSpace)):
		return "", badText(text, "is not one word; correct it in the config")
	}
	return text, nil
}

// IsControl reports whether r is a control character, or a line break to some readers.
func IsControl(r rune) bool { return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' }

func scalar(value any) (string, error) {
	switch value.(type) {
	case nil:
		return "", errNoValue
	case string, bool, int, int64, float64, json.Number:
		return fmt.Sprint(value), nil
	default:
		return "", errNotScalar
	}
}

func (e *execution) join(separator string, values []any) (string, error) {
	expected := measure(values)
	expected.bytes += times(len(separator), len(values))
	return e.produce(expected, valueCost, func() (string, error) {
		texts := make([]string, len(values))
		for i, value := range values {
			var err error
			texts[i], err = scalar(value)
			if err != nil {
				return "", err
			}
		}
		return strings.Join(texts, separator), nil
	})
}

func (e *execution) indent(spaces int, text string) (string, error) {
	expected := size{bytes: len(text) + times(max(spaces, 0), strings.Count(text, "\n")+1)}
	return e.produce(expected, valueCost, func() (string, error) {
		pad := strings.Repeat(" ", spaces)
		return pad + strings.ReplaceAll(text, "\n", "\n"+pad), nil
	})
}
