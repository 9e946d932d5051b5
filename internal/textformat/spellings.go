package textformat

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Spellings returns text as it is, and as the formats and the functions of templates
// write it, without the quotes around it. It lets a caller find a secret in output.
func Spellings(text string) []string {
	inJSON, _ := jsonValue(text) // A string can always be encoded.
	inHTML, _ := json.Marshal(text)
	inShell, _ := shellWord(text)
	// Single quotes in YAML only double themselves.
	all := []string{text, variableEscapes.Replace(text), strings.ReplaceAll(text, "'", "''"), base64.StdEncoding.EncodeToString([]byte(text))}
	quoted := []string{strconv.Quote(text), inJSON, string(inHTML), inShell, tomlString(text)}
	if inYAML := spelling(text); strings.HasPrefix(inYAML, `"`) {
		quoted = append(quoted, inYAML)
	}
	for _, form := range quoted {
		all = append(all, form[1:len(form)-1])
	}
	slices.Sort(all)
	return slices.Compact(all)
}
