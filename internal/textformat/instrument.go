package textformat

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

// The functions that instrument adds calls of. The parser does not know them, so a
// template cannot call them. rangeFunction appears in the errors of a range.
const (
	stepFunction  = "step"
	depthFunction = "depth"
	rangeFunction = "range"
)

// comparing are the functions whose work depends on the length of their arguments.
var comparing = []string{"eq", "ne", "lt", "le", "gt", "ge", "index", "hasPrefix"}

// instrument makes a parsed template charge the budget as it runs, because text/template
// has no limits and cannot be cancelled. variables is at least how many it declares.
func (e *execution) instrument(parsed *template.Template, variables int) error {
	for _, defined := range parsed.Templates() {
		if defined.Tree == nil {
			continue
		}
		in := instrumenter{variables: variables}
		root := defined.Root
		in.list(root, 1)
		if in.deepest > maxDepth {
			return errDepth
		}
		root.Nodes = slices.Concat([]parse.Node{call(depthFunction, in.deepest)}, root.Nodes, []parse.Node{call(depthFunction, -in.deepest)})
	}
	printing := func(write func(...any) string) func(...any) (string, error) {
		return func(values ...any) (string, error) {
			return e.produce(measure(values), valueCost, func() (string, error) { return write(values...), nil })
		}
	}
	parsed.Funcs(template.FuncMap{
		stepFunction:  e.step,
		depthFunction: e.descend,
		rangeFunction: e.startRange,
		"printf":      e.printf,
		"print":       printing(fmt.Sprint),
		"println":     printing(fmt.Sprintln),
		"html":        printing(template.HTMLEscaper),
		"js":          printing(template.JSEscaper),
		"urlquery":    printing(template.URLQueryEscaper),
	})
	return nil
}

type instrumenter struct {
	variables int
	deepest   int
}

// weight is the cost of running a list of nodes once, without the lists inside it.
type weight struct{ work, comparisons int }

// list makes a list start by charging for itself.
func (in *instrumenter) list(list *parse.ListNode, depth int) {
	if list == nil {
		return
	}
	w := weight{work: stepCost}
	for _, node := range list.Nodes {
		in.node(node, depth, &w)
	}
	in.deepest = max(in.deepest, depth)
	list.Nodes = slices.Insert(list.Nodes, 0, call(stepFunction, w.work, w.comparisons))
}

func (in *instrumenter) node(node parse.Node, depth int, w *weight) {
	in.deepest = max(in.deepest, depth)
	if depth > maxDepth {
		return
	}
	w.work += nodeCost
	branch := func(node *parse.BranchNode) {
		in.node(node.Pipe, depth, w)
		in.list(node.List, depth+1)
		in.list(node.ElseList, depth+1)
	}
	switch node := node.(type) {
	case *parse.ActionNode:
		in.node(node.Pipe, depth, w)
	case *parse.IfNode:
		branch(&node.BranchNode)
	case *parse.WithNode:
		branch(&node.BranchNode)
	case *parse.RangeNode:
		branch(&node.BranchNode)
		node.Pipe.Cmds = append(node.Pipe.Cmds, command(node.Pipe.Pos, rangeFunction))
	case *parse.TemplateNode:
		w.work += 2*stepCost + len(node.Name)
		if node.Pipe != nil {
			in.node(node.Pipe, depth, w)
		}
	case *parse.PipeNode:
		for _, variable := range node.Decl {
			in.node(variable, depth, w)
		}
		for _, command := range node.Cmds {
			if function, ok := command.Args[0].(*parse.IdentifierNode); ok && slices.Contains(comparing, function.Ident) {
				w.comparisons += len(command.Args) - 1
			}
			for _, argument := range command.Args {
				in.node(argument, depth+1, w)
			}
		}
	case *parse.IdentifierNode:
		w.work += stepCost
	case *parse.ChainNode:
		w.work += lookupCost(node.Field)
		in.node(node.Node, depth, w)
	case *parse.FieldNode:
		w.work += lookupCost(node.Ident)
	case *parse.VariableNode:
		w.work += lookupCost(node.Ident) + in.variables
	}
}

func lookupCost(names []string) (work int) {
	for _, name := range names {
		work += nodeCost + len(name)
	}
	return work
}

// call returns an action that calls a function with numbers.
func call(function string, numbers ...int) parse.Node {
	pipe := &parse.PipeNode{NodeType: parse.NodePipe, Cmds: []*parse.CommandNode{command(0, function, numbers...)}}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pipe: pipe}
}

func command(position parse.Pos, function string, numbers ...int) *parse.CommandNode {
	arguments := []parse.Node{parse.NewIdentifier(function).SetPos(position)}
	for _, number := range numbers {
		arguments = append(arguments, &parse.NumberNode{NodeType: parse.NodeNumber, IsInt: true, Int64: int64(number), Text: strconv.Itoa(number)})
	}
	return &parse.CommandNode{NodeType: parse.NodeCommand, Pos: position, Args: arguments}
}

func (e *execution) step(work, comparisons int) (string, error) {
	return "", e.Budget.spend(work + times(comparisons, e.longest/comparedPerUnit))
}

func (e *execution) descend(levels int) (string, error) {
	e.depth += levels
	if e.depth > maxDepth {
		return "", errDepth
	}
	return "", nil
}

// startRange charges for sorting a map's keys. It charges for a count too, so that a
// huge one is refused at once.
func (e *execution) startRange(over any) (any, error) {
	work := 0
	switch over := over.(type) {
	case map[string]any:
		for key := range over {
			work += valueCost + (nodeCost+len(key)/comparedPerUnit)*bits.Len(uint(len(over)))
		}
	case int:
		work = times(max(over, 0), nodeCost)
	case int64:
		work = times(int(min(max(over, 0), maxWork)), nodeCost)
	}
	return over, e.Budget.spend(work)
}

var (
	// verbOptions matches the flags, width, precision and argument indexes of a verb.
	verbOptions = regexp.MustCompile(`%(?:[-+# \d.*]|\[[^\]]*\]?)*`)
	number      = regexp.MustCompile(`\d+|\*`)
)

// printf estimates its result first. A width applies to each item of a list, and an
// argument index can print one value many times.
func (e *execution) printf(format string, values ...any) (string, error) {
	arguments := measure(values)
	if err := e.Budget.admit(size{bytes: len(format), values: strings.Count(format, "%")}, stepCost); err != nil {
		return "", err
	}
	largest, items := 0, 1
	for _, value := range values {
		items = max(items, measure(value).values)
		if number, err := strconv.Atoi(strings.TrimPrefix(integerText(value), "-")); err == nil {
			largest = max(largest, number)
		}
	}
	expected := size{bytes: len(format) + arguments.bytes, values: arguments.values}
	for _, options := range verbOptions.FindAllString(format, -1) {
		if strings.Contains(options, "[") {
			expected.bytes += arguments.bytes
			expected.values += arguments.values
		}
		for _, text := range number.FindAllString(options, -1) {
			width := largest
			if text != "*" {
				// A number that is out of range reads as the largest int.
				width, _ = strconv.Atoi(text)
			}
			expected.bytes += times(width, items)
		}
		if expected.bytes > MaxTextBytes {
			break
		}
	}
	return e.produce(expected, valueCost, func() (string, error) { return fmt.Sprintf(format, values...), nil })
}

// integerText returns "" for a value that printf does not take as a width.
func integerText(value any) string {
	switch value.(type) {
	case int, int64, uint8:
		return fmt.Sprint(value)
	}
	return ""
}
