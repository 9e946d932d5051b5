package manifest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// maxSurprises limits the warnings about one object.
const maxSurprises = 20

// surprise is a key or a value in YAML that does not arrive as it is written.
type surprise struct {
	line int
	// path has keys, each after a dot, and indexes in brackets.
	path    []string
	message string
	// unreadable means that the whole document cannot be converted to JSON.
	unreadable bool
}

func (s surprise) String() string {
	return strings.TrimPrefix(strings.Join(s.path, ""), ".") + ": " + s.message
}

// warnOfSurprises leaves out the status, which no one writes by hand.
func (in Input) warnOfSurprises(o *object) {
	found := slices.DeleteFunc(slices.Clone(o.surprises), func(s surprise) bool { return len(s.path) > 0 && s.path[0] == ".status" })
	for i, s := range found {
		at := *o
		at.line = s.line
		if i == maxSurprises {
			in.Warn("%v", at.errorf("and %d more values from here on", len(found)-i))
			return
		}
		in.Warn("%v", at.errorf("%s", s))
	}
}

// reader is a program that converts YAML to JSON. Each has its own rules for unquoted text.
type reader struct {
	name   string
	toJSON func(document []byte) ([]byte, error)
	// nullDeletes is true if a written null is the way to remove a key with a patch.
	nullDeletes bool
}

var (
	kubectl   = reader{name: "kubectl", toJSON: yaml.YAMLToJSON}
	kustomize = reader{name: "kustomize", nullDeletes: true, toJSON: func(document []byte) ([]byte, error) {
		var value any
		if err := yamlv3.Unmarshal(document, &value); err != nil {
			return nil, err
		}
		return json.Marshal(value)
	}}
)

// mayBeTyped matches the plain scalars that a reader might take for something other than text.
var mayBeTyped = regexp.MustCompile(`^(?i:[-+.0-9][-+.\w]*|\d{4}-[-+.:\w ]*\w|y|n|yes|no|on|off|true|false|null|~)$`)

// scalars asks a reader what it makes of plain scalars, so that no rule of it is repeated here.
type scalars struct {
	reader
	keys, values map[string]reading
}

// reading is how a scalar is spelt after the conversion.
type reading struct {
	text string
	// ok is false if the conversion fails.
	ok bool
}

func newScalars(r reader) *scalars {
	return &scalars{reader: r, keys: map[string]reading{}, values: map[string]reading{}}
}

func (s *scalars) key(node *yamlv3.Node) reading {
	return remember(s.keys, node, func() (string, error) {
		var converted map[string]int
		err := s.convert(node.Value+": 0", &converted)
		for key := range converted {
			return key, nil
		}
		return node.Value, err
	})
}

func (s *scalars) value(node *yamlv3.Node) reading {
	return remember(s.values, node, func() (string, error) {
		var converted map[string]any
		if err := s.convert("key: "+node.Value, &converted); err != nil {
			return node.Value, err
		}
		switch value := converted["key"].(type) {
		case string:
			return value, nil
		case bool:
			if strings.EqualFold(node.Value, strconv.FormatBool(value)) {
				return node.Value, nil
			}
		case float64:
			if strings.Contains(node.Value, ".") && strconv.FormatFloat(value, 'f', -1, 64) == node.Value {
				return node.Value, nil // JSON writes a very small number with an exponent.
			}
		}
		text, err := json.Marshal(converted["key"])
		return string(text), err
	})
}

// convert also decodes as kube-apiserver does, which rounds a large integer.
func (s *scalars) convert(document string, into any) error {
	raw, err := s.toJSON([]byte(document))
	if err != nil {
		return err
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(raw, into)
}

func remember(known map[string]reading, node *yamlv3.Node, read func() (string, error)) reading {
	if node.Kind != yamlv3.ScalarNode || node.Style != 0 || node.Value == "-" || !mayBeTyped.MatchString(node.Value) {
		return reading{node.Value, true}
	}
	if _, ok := known[node.Value]; !ok {
		text, err := read()
		known[node.Value] = reading{text, err == nil}
	}
	return known[node.Value]
}

func (w *walker) note(node *yamlv3.Node, path []string, unreadable bool, format string, args ...any) {
	w.surprises = append(w.surprises, surprise{w.offset + node.Line, slices.Clone(path), fmt.Sprintf(format, args...), unreadable})
}

// checkKey takes the path of the key's map.
func (w *walker) checkKey(key *yamlv3.Node, path []string) {
	path = append(path, "."+key.Value)
	switch read := w.scalars.key(key); {
	case !read.ok:
		w.note(key, path, true, "%s cannot read this key; write %q", w.scalars.name, key.Value)
	case read.text != key.Value:
		w.note(key, path, false, "%s reads this key as %s; write %q", w.scalars.name, read.text, key.Value)
	default:
		w.checkSpaces(key, path)
	}
}

func (w *walker) checkValue(value *yamlv3.Node, path []string) {
	switch read := w.scalars.value(value); {
	case value.Style&yamlv3.TaggedStyle != 0 && !strings.HasPrefix(value.Tag, "!!"):
		w.note(value, path, false, "%s takes %s for a YAML tag and drops it; put quotes around the value", w.scalars.name, value.Tag)
	case value.Style == 0 && value.Tag == "!!null":
		w.checkNull(value, path)
	case !read.ok:
		w.note(value, path, true, "%s cannot read %s; write %[2]q", w.scalars.name, value.Value)
	case read.text != value.Value:
		w.note(value, path, false, "%s reads %s as %s; write %[2]q for text, or else %[3]s", w.scalars.name, value.Value, read.text)
	default:
		w.checkSpaces(value, path)
	}
}

// checkNull covers the spec of any kind, but not its own fields, where null gives the default.
func (w *walker) checkNull(value *yamlv3.Node, path []string) {
	inObject := path
	for len(inObject) > 2 && inObject[0] == ".items" {
		inObject = inObject[2:]
	}
	if len(inObject) < 2 || inObject[0] != ".spec" {
		return
	}
	inConfig, inList := inObject[1] == ".config", strings.HasPrefix(path[len(path)-1], "[")
	switch bare := value.Value == ""; {
	case !inConfig && (!bare || len(inObject) == 2):
	case inList && bare:
		w.note(value, path, false, `this item is empty, so the list gets a null; remove it, or write {} or ""`)
	case inList:
		w.note(value, path, false, "the list gets a null here; remove the item, or write %q for text", value.Value)
	case bare && (inConfig || inObject[1] == ".schema"):
		w.note(value, path, false, `this key has no value, so it is dropped; write {} for an empty map, or "" for empty text`)
	case bare:
		w.note(value, path, false, "this key has no value, so it is dropped; fill it in, or remove it")
	case !w.scalars.nullDeletes:
		w.note(value, path, false, "a null is dropped with its key; write {} for an empty map, %q for text, or {$delete: true} to remove the key", value.Value)
	}
}

// checkSpaces finds an odd space where a plain one would be syntax. Between words it is just text.
func (w *walker) checkSpaces(node *yamlv3.Node, path []string) {
	if node.Style != 0 {
		return
	}
	before := ' '
	for i, r := range node.Value {
		if textformat.IsOddSpace(r) && (strings.ContainsRune(" :-", before) || i+len(string(r)) == len(node.Value)) {
			w.note(node, path, false, "%s becomes part of the text; type a plain one", textformat.OddSpace(string(r)))
			return
		}
		before = r
	}
}
