package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

// object is a Kubernetes object of any kind, and where it was read.
type object struct {
	unstructured.Unstructured
	file string
	// line is where its document starts, or 0.
	line int
	findings
}

// duplicate is a key that a map has twice.
type duplicate struct {
	path string
	// line is 0 in JSON.
	line int
}

func position(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}

func (o *object) errorf(format string, args ...any) error {
	subject := strings.TrimSpace(o.GetKind() + " " + o.GetName())
	if subject != "" {
		subject += ": "
	}
	return fmt.Errorf("%s: %s%w", position(o.file, o.line), subject, fmt.Errorf(format, args...))
}

func (o *object) checkDuplicates() error {
	if len(o.duplicates) == 0 {
		return nil
	}
	at := *o
	if line := o.duplicates[0].line; line > 0 {
		at.line = line
	}
	return at.errorf("duplicate key %q; remove one of the two, or put --- between two objects", o.duplicates[0].path)
}

// decode follows kubectl: a stream that starts with a brace is JSON, but turns
// to YAML if its first or second value does not parse.
func decode(file string, data []byte, as reader) ([]object, error) {
	if !utilyaml.IsJSONBuffer(data) {
		return decodeYAML(file, data, 1, as)
	}
	var objects []object
	decoder, line := json.NewDecoder(bytes.NewReader(data)), 1
	for count := 0; ; count++ {
		start := decoder.InputOffset()
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			if count <= 1 {
				if rest, yamlErr := decodeYAML(file, data[start:], line, as); yamlErr == nil || errors.Is(yamlErr, errAliases) {
					return append(objects, rest...), yamlErr
				}
			}
			end := int64(len(data))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				end = min(end, syntax.Offset)
			}
			return nil, withHint(fmt.Errorf("%s: not valid JSON: %w", position(file, 1+countLines(data[:end])), err), textformat.SyntaxHint(data, 1))
		}
		line += countLines(data[start:decoder.InputOffset()])
		found, err := objectsOf(object{file: file, line: line - countLines(raw)}, raw)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}

func countLines(data []byte) int { return bytes.Count(data, []byte{'\n'}) }

func decodeYAML(file string, data []byte, line int, as reader) ([]object, error) {
	var objects []object
	scalars := newScalars(as)
	// The reader drops a last line that ends exactly with its buffer, unless it has a line break.
	documents := utilyaml.NewYAMLReader(bufio.NewReader(io.MultiReader(bytes.NewReader(data), finalBreak(data))))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; put --- on a line of its own", position(file, line), err)
		}
		found, err := decodeDocument(object{file: file, line: line}, document, scalars)
		if err != nil {
			return nil, withHint(err, textformat.SyntaxHint(document, line))
		}
		objects = append(objects, found...)
		line += countLines(document) + 1
	}
}

func decodeDocument(at object, document []byte, scalars *scalars) (objects []object, err error) {
	at.findings, err = inspectYAML(document, at.line, scalars)
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	raw, err := yaml.YAMLToJSON(document)
	if err == nil {
		return objectsOf(at, raw)
	}
	if i := slices.IndexFunc(at.surprises, func(s surprise) bool { return s.unreadable }); i >= 0 {
		return nil, fmt.Errorf("%s: %s", position(at.file, at.surprises[i].line), at.surprises[i])
	}
	// Parse it again after empty lines, so that the error counts lines from the top of the file.
	if _, placed := yaml.YAMLToJSON(append(bytes.Repeat([]byte{'\n'}, at.line-1), document...)); placed != nil {
		err = placed
	}
	return nil, fmt.Errorf("%s: %w", at.file, err)
}

func withHint(err error, hint string) error {
	if hint == "" {
		return err
	}
	return fmt.Errorf("%w; %s", err, hint)
}

func finalBreak(data []byte) io.Reader {
	if bytes.HasSuffix(data, []byte{'\n'}) {
		return strings.NewReader("")
	}
	return strings.NewReader("\n")
}

// objectsOf returns no object for an empty document, and the items of a list.
func objectsOf(at object, raw []byte) ([]object, error) {
	var value any
	repeated, err := kjson.UnmarshalStrict(raw, &value, kjson.DisallowDuplicateFields)
	if err != nil {
		return nil, at.errorf("%w", err)
	}
	for _, err := range repeated {
		if field, ok := errors.AsType[kjson.FieldError](err); ok {
			at.duplicates = append(at.duplicates, duplicate{path: field.FieldPath()})
		}
	}
	if value == nil {
		return nil, nil
	}
	return flatten(at, value, nil)
}

// flatten returns value as an object, or its items if it is a list. list is the
// list that contains value, or nil.
func flatten(o object, value any, list *object) ([]object, error) {
	var isMap bool
	o.Object, isMap = value.(map[string]any)
	if !isMap {
		return nil, o.errorf("not a Kubernetes object; it must be a map with apiVersion and kind, and several go between --- or in a List")
	}
	if list != nil && o.GetKind() == "" && o.GetAPIVersion() == "" {
		// The API leaves them out of the items of a NodeList.
		o.SetKind(strings.TrimSuffix(list.GetKind(), "List"))
		o.SetAPIVersion(list.GetAPIVersion())
	}
	for _, field := range []string{"kind", "apiVersion"} {
		if text, _ := o.Object[field].(string); text == "" {
			return nil, o.errorf("the field %q is missing; check its spelling, or leave out files that are not manifests", field)
		}
	}
	// Two objects without --- between them would hide the first behind the kind of the second.
	if slices.ContainsFunc(o.duplicates, func(d duplicate) bool { return d.path == "kind" }) {
		return nil, o.checkDuplicates()
	}
	items, isList := o.Object["items"].([]any)
	if !isList {
		if _, hasItems := o.Object["items"]; o.GetKind() == "List" && !hasItems {
			return nil, o.errorf(`the field "items" is missing; check its spelling`)
		}
		return []object{o}, nil
	}
	ofItem := map[string][]duplicate{}
	for _, d := range o.duplicates {
		item, path, _ := strings.Cut(d.path, ".")
		if !strings.HasPrefix(item, "items[") {
			o.duplicates = []duplicate{d}
			return nil, o.checkDuplicates()
		}
		ofItem[item] = append(ofItem[item], duplicate{path, d.line})
	}
	surprises := map[string][]surprise{}
	for _, s := range o.surprises {
		if len(s.path) > 2 && s.path[0] == ".items" {
			index := s.path[1]
			s.path = s.path[2:]
			surprises[index] = append(surprises[index], s)
		}
	}
	var objects []object
	for i, item := range items {
		index := fmt.Sprintf("[%d]", i)
		found, err := flatten(object{file: o.file, line: o.line, findings: findings{ofItem["items"+index], surprises[index]}}, item, &o)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
