package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// document is one YAML document of the agent's file, strictly decoded.
type document struct {
	agent Agent
	// locations has an entry for each YAML node. It is empty if the document is.
	locations []location
	// errs are the errors that decoding found.
	errs []error
}

// location is where a YAML node is. A key has the path of its mapping, and a
// value has the line of its key.
type location struct {
	node *yaml.Node
	line int
	path *field.Path
}

// rootNode captures the node that the decoder is working on.
type rootNode struct{ *yaml.Node }

func (r *rootNode) UnmarshalYAML(node *yaml.Node) error {
	r.Node = node
	return nil
}

// UnmarshalYAML takes a function and not a node, because yaml.Node.Decode would
// ignore the decoder's KnownFields setting.
func (d *document) UnmarshalYAML(decode func(any) error) error {
	var root rootNode
	if err := decode(&root); err != nil {
		return err
	}
	d.prepare(root.Node, root.Line, nil)
	if len(d.errs) > 0 {
		return nil
	}
	err := decode(&d.agent)
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return err
	}
	for _, message := range typeErr.Errors {
		d.reportDecoderError(message)
	}
	return nil
}

// prepare records the location of node and of all nodes below it, and handles
// the cases that the decoder would silently get wrong.
//
// The decoder identifies a node only by its line, which many nodes can share.
// So prepare replaces each node's line with its index in d.locations.
func (d *document) prepare(node *yaml.Node, line int, path *field.Path) {
	node.Line = len(d.locations)
	d.locations = append(d.locations, location{node, line, path})

	for _, child := range node.Content {
		// With a copy, an error points to the alias and not to its anchor.
		if child.Kind == yaml.AliasNode && child.Alias.Kind == yaml.ScalarNode {
			*child = yaml.Node{Kind: yaml.ScalarNode, Style: child.Alias.Style, Tag: child.Alias.Tag, Value: child.Alias.Value, Line: child.Line}
		}
	}
	switch node.Kind {
	case yaml.SequenceNode:
		for i, item := range node.Content {
			// The decoder would drop the item, and shift a command's arguments.
			if isNull(item) {
				d.report(item.Line, path.Index(i), "is empty; remove the item, or put its text in quotes")
			}
			d.prepare(item, item.Line, path.Index(i))
		}
	case yaml.MappingNode:
		d.prepareMapping(node, path)
	}
}

func (d *document) prepareMapping(node *yaml.Node, path *field.Path) {
	firstLine := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		line, child := key.Line, path.Child(key.Value)
		switch {
		case firstLine[key.Value] != 0:
			// The decoder finds these too, but its memory grows with the square of their number.
			d.report(line, path, "duplicate field %q, first given on line %d; keep one of the two", key.Value, firstLine[key.Value])
		case isNull(key):
			// The decoder would skip the field.
			d.report(line, path, "unknown field %q; remove it", key.Value)
		case key.ShortTag() == "!!merge":
			child = path
		case key.Value == "retries" && value.ShortTag() == "!!float":
			// The decoder would round it down.
			d.report(line, child, "%s", wrongType("int", value.Value))
		case key.Value == "root" && value.Kind == yaml.ScalarNode && (isNull(value) || value.Value == ""):
			// As from an unset variable. The default would make a trial change the real host.
			d.report(line, child, "is empty; write a directory, or / for the whole host")
		case isNull(value) && selectsKind(key.Value, path):
			// "network:" means the same as "network: {}". The decoder would leave it unset.
			value = &yaml.Node{Kind: yaml.MappingNode}
			node.Content[i+1] = value
		}
		if firstLine[key.Value] == 0 {
			firstLine[key.Value] = line
		}
		d.prepare(key, line, path)
		d.prepare(value, line, child)
	}
}

// selectsKind reports whether a key of the mapping at path names a handler or a
// check whose settings are a mapping. The command of a check is a list.
func selectsKind(key string, path *field.Path) bool {
	if key == "command" {
		return !strings.Contains(path.String(), ".checks[")
	}
	return slices.Contains([]string{"host", "file", "network", "apiServer", "tcp", "http", "interfaceUp"}, key)
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// invalidNode returns an error after which the decoder continues, so that one
// run reports every error.
func invalidNode(node *yaml.Node, format string, args ...any) error {
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %s", node.Line, fmt.Sprintf(format, args...))}}
}
