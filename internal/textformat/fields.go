package textformat

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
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

// mayRead reports whether the nodes name a field of the outermost dot, or pass that dot
// on whole, which is the only way in which a defined template can get it.
func mayRead(field string, atRoot bool, nodes ...parse.Node) bool {
	branch := func(node parse.BranchNode, bodyAtRoot bool) bool {
		return mayRead(field, atRoot, node.Pipe, node.ElseList) || mayRead(field, bodyAtRoot, node.List)
	}
	return slices.ContainsFunc(nodes, func(node parse.Node) bool {
		switch node := node.(type) {
		case *parse.ListNode:
			return node != nil && mayRead(field, atRoot, node.Nodes...)
		case *parse.ActionNode:
			return mayRead(field, atRoot, node.Pipe)
		case *parse.TemplateNode:
			return mayRead(field, atRoot, node.Pipe)
		case *parse.ChainNode:
			return mayRead(field, atRoot, node.Node)
		case *parse.PipeNode:
			return node != nil && slices.ContainsFunc(node.Cmds, func(command *parse.CommandNode) bool { return mayRead(field, atRoot, command.Args...) })
		case *parse.IfNode:
			return branch(node.BranchNode, atRoot)
		case *parse.RangeNode:
			return branch(node.BranchNode, false)
		case *parse.WithNode:
			return branch(node.BranchNode, false)
		case *parse.DotNode:
			return atRoot
		case *parse.FieldNode:
			return atRoot && node.Ident[0] == field
		case *parse.VariableNode:
			return node.Ident[0] == "$" && (len(node.Ident) == 1 || node.Ident[1] == field)
		}
		return false
	})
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
