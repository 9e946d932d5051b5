package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodeconfig.dev/nodeconfig/internal/textformat"
)

const (
	maxFileSize   = 1 << 20
	byteOrderMark = "\uFEFF"
)

// Load reads the agent's file and the templates that it names. An error from
// checkFile is reported at the line of that file handler's template.
func Load(path string, checkFile func(FileHandler) error) (*Agent, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	doc, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	agent := &doc.agent
	for i, component := range agent.Components {
		if component.File == nil || component.File.TemplateFile == "" {
			continue
		}
		text, err := readLimited(component.File.TemplateFile)
		if err != nil {
			return nil, fmt.Errorf("%s: components[%d].file.templateFile: %w; a relative path starts at the working directory", path, i, err)
		}
		// The YAML parser does the same to an inline template, and the two must agree.
		component.File.Template = strings.ReplaceAll(strings.TrimPrefix(string(text), byteOrderMark), "\r\n", "\n")
	}
	var errs field.ErrorList
	for i, component := range agent.Components {
		if component.File == nil {
			continue
		}
		name := "template"
		if component.File.TemplateFile != "" {
			name = "templateFile"
		}
		if err := checkFile(*component.File); err != nil {
			errs = append(errs, field.Invalid(componentsPath.Index(i).Child("file", name), field.OmitValueType{}, err.Error()))
		}
	}
	if err := doc.withLines(errs); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return agent, nil
}

// Read is like Load, but leaves out the templates, which may exist only on a node.
func Read(path string) (*Agent, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, err
	}
	agent, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return agent, nil
}

// Parse decodes, defaults and validates the content of the agent's file, which
// is YAML or JSON. It opens no file.
func Parse(data []byte) (*Agent, error) {
	doc, err := parse(data)
	if err != nil {
		return nil, err
	}
	return &doc.agent, nil
}

func parse(data []byte) (*document, error) {
	doc, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	if len(doc.errs) > 0 {
		return nil, errors.Join(doc.errs...)
	}
	setDefaults(&doc.agent)
	return doc, doc.withLines(validate(&doc.agent))
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than the limit of 1 MiB; check that it is the right file", path)
	}
	return data, nil
}

// onlyDocument decodes the one document that is not empty.
func onlyDocument(data []byte) (*document, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(bytes.TrimPrefix(data, []byte(byteOrderMark)))))
	decoder.KnownFields(true)
	var first *document
	for {
		var doc document
		err := decoder.Decode(&doc)
		empty := len(doc.locations) == 0
		switch {
		case errors.Is(err, io.EOF) && first == nil:
			return nil, fmt.Errorf("the file is empty; it needs apiVersion: %s, kind: %s and components", APIVersion, Kind)
		case errors.Is(err, io.EOF):
			return first, nil
		case empty && err != nil:
			return nil, fmt.Errorf("%w; %s", err, cmp.Or(textformat.SyntaxHint(data, 1), "the file must be YAML or JSON in UTF-8, and YAML is indented with spaces"))
		case empty:
		case first != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; list all components in one document", doc.locations[0].line)
		case err != nil:
			return nil, err
		default:
			first = &doc
		}
	}
}

var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\.`)

// jsonAsYAML rewrites the parts of JSON that the YAML parser refuses, which are
// tabs, \/ and surrogate pairs, and keeps the line numbers.
func jsonAsYAML(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(bytes.ReplaceAll(data, []byte("\t"), []byte(" ")), func(escape []byte) []byte {
		var text string
		if (len(escape) > 2 || escape[1] == '/') && json.Unmarshal([]byte(`"`+string(escape)+`"`), &text) == nil {
			return []byte(text)
		}
		return escape
	})
}
