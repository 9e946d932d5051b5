package textformat

import (
	"errors"
	"fmt"
	"regexp"
)

// safeError quotes no value, so it may be shown after a secret has been used.
type safeError string

func (e safeError) Error() string { return string(e) }

// quotingError quotes a value. It has a second message that does not.
type quotingError struct{ full, safe string }

func (e *quotingError) Error() string { return e.full }

func badText(text, problem string) error {
	return &quotingError{full: fmt.Sprintf("%q %s", text, problem), safe: "the value " + problem}
}

var (
	// templatePosition is how text/template starts an error.
	templatePosition = regexp.MustCompile(`(?s)^template: ` + templateName + `:(\d+)(?::\d+)?: (?:executing "` + templateName + `" )?(.*)`)
	// templateAction is the part of an error that quotes only the template.
	templateAction = regexp.MustCompile(`(?s)^(template: .*? at <.*?>: )(.*)`)
	// missingKey names a key that is written in the template.
	missingKey = regexp.MustCompile(`^map has no entry for key "\w+"$`)
)

// withLocation rewrites the position in a template's error as "line N of NAME".
func withLocation(name string, err error) error {
	if err == nil {
		return nil
	}
	if parts := templatePosition.FindStringSubmatch(err.Error()); parts != nil {
		return errors.New("line " + parts[1] + " of " + name + ": " + parts[2])
	}
	return err
}

// withoutValues keeps an execution error's position, and its cause only if that is known
// to quote no value. Masking would miss a secret that a function has changed.
func withoutValues(err error) error {
	var position, cause string
	if parts := templateAction.FindStringSubmatch(err.Error()); parts != nil {
		position, cause = parts[1], parts[2]
	}
	if safe, ok := errors.AsType[safeError](err); ok {
		cause = string(safe)
	} else if quoting, ok := errors.AsType[*quotingError](err); ok {
		cause = quoting.safe
	} else if !missingKey.MatchString(cause) {
		cause = "this failed, and the cause is hidden because it could quote a secret; check the types of the values"
	}
	return errors.New(position + cause)
}
