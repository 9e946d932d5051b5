package textformat

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// SecretKey is the only key of an object that stands for a secret's value.
const SecretKey = "$secret"

// ResolveSecrets replaces each {$secret: NAME} in a JSON object with the value, as a
// string. If there are no secrets at all, $secret is an ordinary key. A config that
// uses no secret is returned as it is, and any other as one line of JSON.
func ResolveSecrets(config []byte, secrets map[string][]byte) (resolved []byte, used bool, err error) {
	if len(secrets) == 0 {
		return config, false, nil
	}
	object, err := Decode(config)
	if err != nil {
		return nil, false, err
	}
	at := field.NewPath("config")
	if _, found := object[SecretKey]; found {
		return nil, false, fmt.Errorf("%s: a whole config cannot be a secret; put {%s: NAME} under a key", at, SecretKey)
	}
	value, used, err := ReplaceSecrets(object, secrets, at)
	switch {
	case err != nil:
		return nil, false, err
	case !used:
		return config, false, nil
	}
	resolved, err = encodeJSON(value, "")
	return bytes.TrimSuffix(resolved, []byte("\n")), true, err
}

// ReplaceSecrets returns a copy of a decoded value in which each {$secret: NAME} is the
// secret's value. Errors give their path below at.
func ReplaceSecrets(value any, secrets map[string][]byte, at *field.Path) (replaced any, used bool, err error) {
	r := replacer{secrets: secrets, texts: map[string]string{}}
	replaced, err = r.value(value, at)
	return replaced, len(r.texts) > 0, err
}

type replacer struct {
	secrets map[string][]byte
	// texts has the secrets used so far, so that many references share one copy.
	texts map[string]string
}

func (r replacer) value(value any, at *field.Path) (_ any, err error) {
	switch value := value.(type) {
	case map[string]any:
		if _, found := value[SecretKey]; found {
			return r.reference(value, at)
		}
		members := make(map[string]any, len(value))
		for _, key := range slices.Sorted(maps.Keys(value)) {
			members[key], err = r.value(value[key], at.Key(key))
			if err != nil {
				return nil, err
			}
		}
		return members, nil
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i], err = r.value(item, at.Index(i))
			if err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return value, nil
}

func (r replacer) reference(object map[string]any, at *field.Path) (string, error) {
	name, isText := object[SecretKey].(string)
	if !isText || len(object) > 1 {
		return "", fmt.Errorf("%s: is not a reference to a secret; write {%s: NAME}, with no other key", at, SecretKey)
	}
	if text, found := r.texts[name]; found {
		return text, nil
	}
	value, found := r.secrets[name]
	switch {
	case !found:
		return "", fmt.Errorf("%s: %w", at, unknownSecret(name, r.secrets))
	case !utf8.Valid(value):
		return "", fmt.Errorf("%s: the secret %q is not UTF-8 text; store it as text, or write it with a template's secret function", at, name)
	}
	r.texts[name] = string(value)
	return r.texts[name], nil
}

func unknownSecret(name string, secrets map[string][]byte) error {
	problem := "is not a name in spec.secrets; add it there"
	if len(secrets) > 0 {
		problem += ", or use one of: " + strings.Join(slices.Sorted(maps.Keys(secrets)), ", ")
	}
	return badText(name, problem)
}
