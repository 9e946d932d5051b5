package textformat

import (
	"fmt"
	"reflect"
	"strings"
)

// The limits under a Budget.
const (
	// MaxTextBytes limits an output, and each text that a template computes.
	MaxTextBytes = 4 << 20
	// MaxTemplateBytes limits a template's source.
	MaxTemplateBytes = 1 << 20
	// maxDepth limits the nesting of actions, through all calls of templates.
	maxDepth = 500
	maxWork  = 1_000_000_000
)

// What things cost. A unit of work is about a nanosecond of one CPU core.
const (
	stepCost      = 600
	nodeCost      = 100
	valueCost     = 200
	yamlValueCost = 2000
	// byteCost also limits memory, because a template can keep all that it computes.
	byteCost = 16
	// comparedPerUnit is how many bytes are compared or hashed for one unit.
	comparedPerUnit = 32
)

// limitError says that a Budget is exceeded. It quotes no value.
type limitError string

func (e limitError) Error() string { return string(e) }

const (
	errWork  limitError = "the config's templates and data take too much work to render; use fewer or shorter loops, or less data"
	errDepth limitError = "the template's actions are nested too deeply; end its recursion, or nest less"
)

// Budget limits the time and memory that untrusted templates and data take together. It
// reads no clock, so equal inputs reach the limit everywhere or nowhere. The zero value
// is a full budget, and nil has no limits.
type Budget struct{ spent int }

// Admit charges for writing a decoded value in a format, before that is done. A small
// config can stand for a large value, through references to secrets.
func (b *Budget) Admit(value any) error { return b.admit(measure(value), yamlValueCost) }

func (b *Budget) admit(expected size, costPerValue int) error {
	if err := b.fits(expected.bytes); err != nil {
		return err
	}
	return b.spend(expected.bytes*byteCost + expected.values*costPerValue)
}

func (b *Budget) admitTemplate(text string) error {
	if b != nil && len(text) > MaxTemplateBytes {
		return limitError(fmt.Sprintf("the template is larger than %d MiB; move its fixed text to values", MaxTemplateBytes>>20))
	}
	// The parser searches all variables for each use of one.
	variables := strings.Count(text, "$")
	return b.spend(times(variables, variables) + strings.Count(text, "{{")*stepCost)
}

func (b *Budget) spend(work int) error {
	if b == nil {
		return nil
	}
	if work > maxWork-b.spent {
		return errWork
	}
	b.spent += work
	return nil
}

func (b *Budget) fits(bytes int) error {
	if b != nil && bytes > MaxTextBytes {
		return limitError(fmt.Sprintf("the text would be larger than %d MiB; make it smaller, or split the file", MaxTextBytes>>20))
	}
	return nil
}

// output collects text up to the size that a budget allows.
type output struct {
	budget *Budget
	data   []byte
}

func (o *output) Write(text []byte) (int, error) {
	if err := o.budget.fits(len(o.data) + len(text)); err != nil {
		return 0, err
	}
	o.data = append(o.data, text...)
	return len(text), nil
}

// produce calls write only if its expected result is within the budget. The real result
// can be a few times larger, through escapes.
func (e *execution) produce(expected size, costPerValue int, write func() (string, error)) (string, error) {
	if err := e.Budget.admit(expected, costPerValue); err != nil {
		return "", err
	}
	text, err := write()
	if err != nil {
		return "", err
	}
	e.longest = max(e.longest, len(text))
	return text, e.Budget.spend(max(len(text)-expected.bytes, 0) * byteCost)
}

// times multiplies two counts. A product beyond every limit is rounded down to one that
// still is, so that it cannot overflow.
func times(a, b int) int {
	const huge = maxWork + 1
	if b != 0 && a > huge/b {
		return huge
	}
	return a * b
}

// size estimates a value as text.
type size struct {
	// bytes includes indentation.
	bytes int
	// values counts keys, scalars, lists and maps.
	values int
	// longest is the length of the longest string.
	longest int
}

func measure(value any) size {
	var s size
	s.add(value, 0)
	return s
}

func (s *size) add(value any, depth int) {
	s.values++
	s.bytes += depth + 1
	switch value := value.(type) {
	case nil, bool, int, int64:
	case string:
		s.longest = max(s.longest, len(value))
		s.bytes += len(value)
		// Counting is skipped beyond the limit, so that many references to one long text stay cheap.
		if depth > 0 && s.bytes <= MaxTextBytes {
			s.bytes += times(depth, strings.Count(value, "\n"))
		}
	case []any:
		for _, item := range value {
			s.add(item, depth+1)
		}
	case map[string]any:
		for key, member := range value {
			s.add(key, 0)
			s.add(member, depth+1)
		}
	default:
		switch value := reflect.ValueOf(value); value.Kind() {
		case reflect.String:
			s.add(value.String(), 0)
		case reflect.Struct:
			for _, field := range value.Fields() {
				s.add(field.Interface(), depth)
			}
		}
	}
}
