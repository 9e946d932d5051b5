package textformat

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

var (
	// quotedOrComment matches the parts of a line in which any character is fine.
	quotedOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'|(?:^|[ \t])#.*`)
	startsBlockText = regexp.MustCompile(`(?:^|[ \t])[|>][-+0-9]*\s*$`)
	listLead        = regexp.MustCompile(`^ *(?:- +)*`)
	tabAsIndent     = regexp.MustCompile(`^[ -]*\t\s*\S`)
)

// SyntaxHint looks in YAML or JSON that does not parse for common results of copy and
// paste, which parsers' errors do not name. It returns "" if there is none. firstLine
// is the number of the first line of data.
func SyntaxHint(data []byte, firstLine int) string {
	var space, tab string
	isJSON := bytes.HasPrefix(bytes.TrimSpace(data), []byte("{"))
	blockIndent := -1
	for i, line := range strings.Split(string(data), "\n") {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if blockIndent >= 0 && (indent > blockIndent || strings.TrimSpace(line) == "") {
			continue
		}
		line, blockIndent = quotedOrComment.ReplaceAllStringFunc(line, withoutContent), -1
		if startsBlockText.MatchString(line) {
			blockIndent = ownerColumn(line)
		}
		if text := line[min(indent, len(line)):]; strings.HasPrefix(text, "```") || strings.HasPrefix(text, "~~~") {
			return fmt.Sprintf("remove the Markdown fence on line %d", firstLine+i)
		}
		if name := OddSpace(line); name != "" && space == "" {
			space = fmt.Sprintf("line %d has %s; type a plain one", firstLine+i, name)
		}
		if !isJSON && tab == "" && tabAsIndent.MatchString(line) {
			tab = fmt.Sprintf("line %d starts with a tab; YAML is indented with spaces", firstLine+i)
		}
	}
	return cmp.Or(space, tab)
}

// ownerColumn returns the column of the key or the dash that a line's block text belongs
// to. The text ends at the next line that is not indented further.
func ownerColumn(line string) int {
	lead := listLead.FindString(line)
	if rest := line[len(lead):]; !strings.Contains(rest, ":") && strings.Contains(lead, "-") {
		return strings.LastIndex(lead, "-")
	}
	return len(lead)
}

func withoutContent(match string) string {
	if match[0] == '"' || match[0] == '\'' {
		return `""`
	}
	return ""
}

// IsOddSpace reports whether r looks like a space or like nothing, but is text to a parser.
func IsOddSpace(r rune) bool {
	return r != ' ' && unicode.Is(unicode.Zs, r) || r == '\u200b' || r == '\ufeff'
}

// OddSpace names the first odd space in text, or returns "".
func OddSpace(text string) string {
	for _, r := range text {
		switch {
		case r == '\u00a0':
			return "a no-break space"
		case IsOddSpace(r):
			return fmt.Sprintf("the unusual space %U", r)
		}
	}
	return ""
}
