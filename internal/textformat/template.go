package textformat

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"text/template"
)

const (
	templateName = "file"
	// missing is what the index function's nil prints as. missingkey does not cover it.
	missing = "<no value>"
)

// Template is a Go template. Dot is the struct that it sees.
type Template[Dot any] struct {
	Text string
	// Name is what errors call it. The default is "the template".
	Name string
}

// Environment is what an execution has besides its dot.
type Environment struct {
	// Secrets are what the function secret returns.
	Secrets map[string][]byte
	// SecretInDot says that the dot holds the value of a secret.
	SecretInDot bool
	// Budget limits the execution. Nil is for templates that are trusted.
	Budget *Budget
}

// execution is the state of one run of a template.
type execution struct {
	Environment
	usedSecret bool
	out        output
	// longest is the length of the longest text that the template can have in hand.
	longest int
	// depth is how deeply actions can be nested in the templates that are running.
	depth int
}

// Check fails if the template does not parse, or would fail for every dot.
func (t Template[Dot]) Check() error {
	_, err := t.parse(&execution{})
	return t.located(err)
}

// MayRead reports whether an execution can depend on a field of Dot.
func (t Template[Dot]) MayRead(field string) bool {
	if (&Budget{}).admitTemplate(t.Text) != nil {
		return true
	}
	parsed, err := t.parse(&execution{})
	return err == nil && parsed.Tree != nil && mayRead(field, true, parsed.Root)
}

// Execute returns the output, and whether it, or the error, may depend on a secret.
func (t Template[Dot]) Execute(dot Dot, environment Environment) (content []byte, usedSecret bool, err error) {
	e := &execution{Environment: environment, usedSecret: environment.SecretInDot, out: output{budget: environment.Budget}}
	err = t.execute(dot, e)
	if limit, ok := errors.AsType[limitError](err); ok {
		return nil, e.usedSecret, limit
	}
	if err != nil {
		return nil, e.usedSecret, t.located(err)
	}
	return e.out.data, e.usedSecret, nil
}

func (t Template[Dot]) execute(dot Dot, e *execution) error {
	if err := e.Budget.admitTemplate(t.Text); err != nil {
		return err
	}
	parsed, err := t.parse(e)
	if err != nil {
		return err
	}
	printsMissing := strings.Contains(t.Text, missing) && strings.Contains(fmt.Sprint(parsed.Root), missing)
	if e.Budget != nil {
		e.longest = max(len(t.Text), measure(dot).longest)
		if err := e.instrument(parsed, strings.Count(t.Text, "$")); err != nil {
			return err
		}
	}
	if err := parsed.Execute(&e.out, dot); err != nil {
		if _, isLimit := errors.AsType[limitError](err); e.usedSecret && !isLimit {
			return withoutValues(err)
		}
		return err
	}
	if bytes.Contains(e.out.data, []byte(missing)) && !printsMissing && !mentionsMissing(dot, e.Secrets) {
		return errors.New("the template prints a key that the config lacks; set the key, or use default")
	}
	return nil
}

func mentionsMissing[Dot any](dot Dot, secrets map[string][]byte) bool {
	for _, value := range secrets {
		if bytes.Contains(value, []byte(missing)) {
			return true
		}
	}
	return strings.Contains(fmt.Sprint(dot), missing)
}

func (t Template[Dot]) parse(e *execution) (*template.Template, error) {
	parsed, err := template.New(templateName).Option("missingkey=error").Funcs(e.functions()).Parse(t.Text)
	if err != nil {
		return nil, fmt.Errorf("%w; see the syntax of Go's text/template", err)
	}
	if parsed.Tree == nil {
		return parsed, nil
	}
	return parsed, checkFields(parsed.Tree, reflect.TypeFor[Dot](), true, parsed.Root)
}

func (t Template[Dot]) located(err error) error {
	return withLocation(cmp.Or(t.Name, "the template"), err)
}
