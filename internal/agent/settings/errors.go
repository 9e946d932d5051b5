package settings

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxErrors limits the errors that are reported for one file.
const maxErrors = 20

// report records an error in the field at path, which is nil for the document itself.
func (d *document) report(line int, path *field.Path, format string, args ...any) {
	if len(d.errs) == maxErrors {
		return
	}
	name := "the document"
	if path != nil {
		name = path.String()
	}
	err := fmt.Errorf("line %d: %s: %s", line, name, fmt.Sprintf(format, args...))
	// The decoder reports an anchor once for each alias of it.
	if !slices.ContainsFunc(d.errs, func(other error) bool { return other.Error() == err.Error() }) {
		d.errs = append(d.errs, err)
	}
}

// withLines joins validation errors into one, and adds the line to each. A field
// that is missing gets the line of its parent. It returns nil if there are none.
func (d *document) withLines(invalid field.ErrorList) error {
	if len(invalid) == 0 {
		return nil
	}
	lines := map[string]int{"": d.locations[0].line}
	for _, at := range slices.Backward(d.locations) {
		lines[at.path.String()] = at.line
	}
	var errs []error
	for _, err := range invalid[:min(len(invalid), maxErrors)] {
		path := err.Field
		for lines[path] == 0 {
			path = path[:max(strings.LastIndexAny(path, ".["), 0)]
		}
		errs = append(errs, fmt.Errorf("line %d: %s: %s", lines[path], err.Field, err.Detail))
	}
	return errors.Join(errs...)
}

// The decoder's errors are text. They name Go types and do not say how to fix the file.
var (
	decoderError = regexp.MustCompile(`(?s)^line (\d+): (.*)`)
	unknownField = regexp.MustCompile(`(?s)^field .* not found in type (\S+)$`)
	typeMismatch = regexp.MustCompile(`(?s)^cannot unmarshal .* into (\S+)$`)
)

// reportDecoderError records one of the decoder's errors, reworded for the user.
func (d *document) reportDecoderError(message string) {
	at := d.locations[0]
	if parts := decoderError.FindStringSubmatch(message); parts != nil {
		index, _ := strconv.Atoi(parts[1])
		at, message = d.locations[index], parts[2]
	}
	if parts := unknownField.FindStringSubmatch(message); parts != nil {
		message = fmt.Sprintf("unknown field %q; %s", at.node.Value, listFields(parts[1]))
	} else if parts := typeMismatch.FindStringSubmatch(message); parts != nil {
		message = wrongType(parts[1], at.node.Value)
	}
	d.report(at.line, at.path, "%s", message)
}

// wrongType says how to write a value of the Go type with that name.
func wrongType(typeName, value string) string {
	switch {
	case typeName == "int":
		return fmt.Sprintf("%q is not a whole number; write digits, without quotes", value)
	case typeName == "bool":
		return fmt.Sprintf("%q is not a boolean; write true or false, without quotes", value)
	case typeName == reflect.TypeFor[Argv]().String():
		return `must be a list of the program and its arguments, such as [systemctl, reload, frr]; for a shell, write [sh, -c, "SCRIPT"]`
	case strings.HasPrefix(typeName, "[]"):
		return `must be a list; start each item with "- "`
	case structType(typeName) != nil:
		return "must be a mapping; " + listFields(typeName)
	}
	return "must be a single value; put it in quotes if it starts with { or [ or contains a colon"
}

func listFields(typeName string) string {
	t := structType(typeName)
	if t == nil {
		return "check its spelling"
	}
	if t.NumField() == 0 {
		return "this takes no fields, so write {}"
	}
	var names []string
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		names = append(names, name)
	}
	return "the fields here are " + strings.Join(names, ", ")
}

// structType returns the struct of the agent's file with that name, or nil.
func structType(name string) reflect.Type {
	for _, value := range []any{
		Agent{}, Component{}, HostHandler{}, Allow{}, FileHandler{}, CommandHandler{}, NetworkHandler{},
		Check{}, APIServerCheck{}, TCPCheck{}, HTTPCheck{}, InterfaceUpCheck{},
	} {
		if t := reflect.TypeOf(value); t.String() == name {
			return t
		}
	}
	return nil
}
