package textformat

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"text/template/parse"
)

// checkFields finds a field that the struct dot lacks, which would otherwise fail
// only once a config arrives. atRoot reports whether the dot is still that struct.
func checkFields(tree *parse.Tree, dot reflect.Type, atRoot bool, nodes ...parse.Node) error {
	branch := func(node parse.BranchNode, bodyAtRoot bool) error {
		return cmp.Or(checkFields(tree, dot, atRoot, node.Pipe), checkFields(tree, dot, bodyAtRoot, node.List), checkFields(tree, dot, atRoot, node.ElseList))
	}
	field := func(node parse.Node, name string) error {
		if _, found := dot.FieldByName(name); found {
			return nil
		}
		position, _ := tree.ErrorContext(node)
		return fmt.Errorf("template: %s: there is no .%s; write %s", position, name, fieldNames(dot))
	}
	for _, node := range nodes {
		var err error
		switch node := node.(type) {
		case *parse.ListNode:
			if node != nil {
				err = checkFields(tree, dot, atRoot, node.Nodes...)
			}
		case *parse.ActionNode:
			err = checkFields(tree, dot, atRoot, node.Pipe)
		case *parse.PipeNode:
			for _, command := range node.Cmds {
				err = cmp.Or(err, checkFields(tree, dot, atRoot, command.Args...))
			}
		case *parse.IfNode:
			err = branch(node.BranchNode, atRoot)
		case *parse.RangeNode:
			err = branch(node.BranchNode, false)
		case *parse.WithNode:
			err = branch(node.BranchNode, false)
		case *parse.FieldNode:
			if atRoot {
				err = field(node, node.Ident[0])
			}
		case *parse.VariableNode:
			if len(node.Ident) > 1 && node.Ident[0] == "$" {
				err = field(node, node.Ident[1])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fieldNames lists the fields of a struct as ".A, .B or .C".
func fieldNames(dot reflect.Type) string {
	var names []string
	for field := range dot.Fields() {
		names = append(names, "."+field.Name)
	}
	last := len(names) - 1
	if last == 0 {
		return names[0]
	}
	return strings.Join(names[:last], ", ") + " or " + names[last]
}
