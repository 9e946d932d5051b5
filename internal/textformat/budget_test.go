package textformat

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type dot struct {
	Values   map[string]any
	NodeName string
}

func TestBudgetStopsTemplatesThatWouldNotEnd(t *testing.T) {
	values := map[string]any{"list": make([]any, 10_000), "long": strings.Repeat("a", 1<<20), "other": strings.Repeat("a", 1<<20), "n": int64(1e12)}
	wide := map[string]any{}
	for i := range 10_000 {
		wide[strconv.Itoa(i)] = true
	}
	values["wide"] = wide
	const work, large, deep = "too much work", "larger than 4 MiB", "nested too deeply"
	for name, test := range map[string]struct{ text, want string }{
		"count":            {`{{ range 1000000000000 }}{{ end }}`, work},
		"count in values":  {`{{ range .Values.n }}{{ end }}`, work},
		"nested loops":     {`{{ range $.Values.list }}{{ range $.Values.list }}{{ range $.Values.list }}{{ end }}{{ end }}{{ end }}`, work},
		"sorting":          {`{{ range 100000 }}{{ range $.Values.wide }}{{ break }}{{ end }}{{ end }}`, work},
		"comparing":        {`{{ range 500000 }}{{ if eq $.Values.long $.Values.other }}{{ end }}{{ end }}`, work},
		"encoding":         {`{{ range 100000 }}{{ $x := yaml $.Values.wide }}{{ end }}`, work},
		"variables":        {strings.Repeat("{{$a:=1}}", 100_000), work},
		"recursion":        {`{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`, deep},
		"nesting":          {strings.Repeat("{{if 1}}", 1000) + strings.Repeat("{{end}}", 1000), deep},
		"output":           {`{{ range 5 }}{{ $.Values.long }}{{ end }}`, large},
		"doubling":         {`{{ $a := "a" }}{{ range 64 }}{{ $a = print $a $a }}{{ end }}`, large},
		"escaping":         {`{{ $a := "\\" }}{{ range 64 }}{{ $a = js $a }}{{ end }}`, large},
		"width":            {`{{ printf "%999999999d" 1 }}`, large},
		"width of items":   {`{{ printf "%100000v" .Values.list }}`, large},
		"width from value": {`{{ printf "%*v" -100000 .Values.list }}`, large},
		"repeated operand": {`{{ printf "` + strings.Repeat("%[1]s", 10_000) + `" .Values.long }}`, large},
		"indent":           {`{{ indent 9000000000000000000 "a\nb" }}`, large},
		"join":             {`{{ join .Values.long .Values.list }}`, large},
		"source":           {strings.Repeat("a", MaxTemplateBytes+1), "larger than 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := Template[dot]{Text: test.text}.Execute(dot{Values: values}, Environment{Budget: &Budget{}})
			assert.ErrorContains(t, err, test.want)
		})
	}
}

func TestBudgetDoesNotChangeWhatATemplateWrites(t *testing.T) {
	values, err := Decode([]byte(`{"tree":{"a":{"b":{}},"c":{}},"list":[1,"x"],"n":3}`))
	require.NoError(t, err)
	for _, text := range []string{
		``,
		`{{ define "t" }}({{ range $k, $v := . }}{{ $k }}{{ template "t" $v }}{{ end }}){{ end }}{{ template "t" .Values.tree }}`,
		`{{ range index .Values "none" }}x{{ else }}none{{ end }}`,
		`{{ range $i := .Values.n }}{{ if eq $i 0 }}{{ continue }}{{ else if eq $i 2 }}{{ break }}{{ end }}{{ $i }}{{ end }}`,
		`{{ printf "%5v|%-*d|%[2]d 100%%" .Values.list 4 2 }}{{ print 1 2 "a" }}{{ println . }}{{ html "<" }}{{ js "'" }}{{ urlquery "a b" }}`,
		`{{ with .Values.list }}{{ join "," . | indent 2 }}{{ end }} <no value>`,
		`{{ range 20000 }}server {{ word $.NodeName }} {{ printf "%05d" . }}{{ "\n" }}{{ end }}`,
	} {
		template, dot := Template[dot]{Text: text}, dot{Values: values, NodeName: "node-0"}
		want, _, err := template.Execute(dot, Environment{})
		require.NoError(t, err, text)
		got, _, err := template.Execute(dot, Environment{Budget: &Budget{}})
		require.NoError(t, err, text)
		assert.Equal(t, string(want), string(got), text)
	}
}
