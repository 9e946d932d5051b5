package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
)

// maxAliasBytes is how much aliases may add to a document. The parser's own
// guard counts values, and so lets many aliases of one long string through.
const maxAliasBytes = 8 << 20

var errAliases = fmt.Errorf("YAML aliases expand to more than %d MiB; use fewer of them", maxAliasBytes>>20)

// findings are what conversion to JSON would hide or fail on.
type findings struct {
	// duplicates are an error only if the caller reads objects of this kind.
	duplicates []duplicate
	surprises  []surprise
}

// preamble is what may come before a JSON document in a stream of YAML.
var preamble = regexp.MustCompile(`\A(?:(?:---)?[ \t]*(?:#.*)?\n)*`)

// inspectYAML reads the syntax tree. It leaves syntax errors to the conversion, whose parser is kubectl's.
func inspectYAML(document []byte, firstLine int, scalars *scalars) (findings, error) {
	var root yamlv3.Node
	decoder := yamlv3.NewDecoder(bytes.NewReader(document))
	if decoder.Decode(&root) != nil {
		return findings{}, nil
	}
	if !errors.Is(decoder.Decode(&yamlv3.Node{}), io.EOF) {
		return findings{}, errors.New("kubectl would silently drop what follows the first object; put --- between objects, and end lines with LF or CRLF")
	}
	if aliasBytes(&root, map[*yamlv3.Node]int{}) > maxAliasBytes {
		return findings{}, errAliases
	}
	w := walker{offset: firstLine - 1, scalars: scalars}
	w.walk(&root, nil)
	if json.Valid(document[len(preamble.Find(document)):]) {
		w.surprises = nil // In JSON, a number is meant as a number.
	}
	return w.findings, nil
}

// expandsTooFar reports whether data is YAML with aliases past the limit.
func expandsTooFar(data []byte) bool {
	for decoder := yamlv3.NewDecoder(bytes.NewReader(data)); ; {
		var root yamlv3.Node
		if decoder.Decode(&root) != nil {
			return false
		}
		if aliasBytes(&root, map[*yamlv3.Node]int{}) > maxAliasBytes {
			return true
		}
	}
}

// aliasBytes returns about how much the aliases within node stand for, or
// something past the limit. sizes remembers anchors, so nothing is expanded.
func aliasBytes(node *yamlv3.Node, sizes map[*yamlv3.Node]int) int {
	if node.Kind == yamlv3.AliasNode {
		return expandedBytes(node.Alias, sizes)
	}
	total := 0
	for _, child := range node.Content {
		total = min(total+aliasBytes(child, sizes), maxAliasBytes+1)
	}
	return total
}

func expandedBytes(node *yamlv3.Node, sizes map[*yamlv3.Node]int) int {
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
	}
	if size, known := sizes[node]; known {
		return size
	}
	sizes[node] = maxAliasBytes + 1 // the result for an anchor that contains itself
	size := len(node.Value) + len(`"",`)
	for _, child := range node.Content {
		size = min(size+expandedBytes(child, sizes), maxAliasBytes+1)
	}
	sizes[node] = size
	return size
}

// walker finds surprises and repeated keys. It differs from a strict parser in two
// ways: a key may override one that << merged in, and 100 and "100" are the same key.
type walker struct {
	findings
	offset  int
	scalars *scalars
}

func (w *walker) walk(node *yamlv3.Node, path []string) {
	switch node.Kind {
	case yamlv3.DocumentNode:
		w.walk(node.Content[0], path)
	case yamlv3.SequenceNode:
		for i, item := range node.Content {
			w.walk(item, append(path, fmt.Sprintf("[%d]", i)))
		}
	case yamlv3.MappingNode:
		seen := map[string]bool{}
		for i := 0; i < len(node.Content); i += 2 {
			written := node.Content[i]
			w.checkKey(written, path)
			key := w.scalars.key(cmp.Or(written.Alias, written)).text
			if seen[key] && written.Tag != "!!merge" {
				w.duplicates = append(w.duplicates, duplicate{strings.TrimPrefix(strings.Join(path, "")+"."+key, "."), w.offset + written.Line})
			}
			seen[key] = true
			w.walk(node.Content[i+1], append(path, "."+key))
		}
	case yamlv3.ScalarNode:
		w.checkValue(node, path)
	default: // An alias is checked at its anchor.
	}
}
