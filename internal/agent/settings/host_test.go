package settings

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHostDefaultsToTheWholeNodeWithNothingAllowed(t *testing.T) {
	component := mustParse(t, header+"- {name: host, host: {}, checks: [{unitActive: a.service}]}").Components[0]
	assert.Equal(t, &HostHandler{Root: "/", Timeout: defaultHostTimeout}, component.Host)
	assert.Equal(t, DriftRepair, component.Drift)
	assert.Equal(t, "unitActive", component.Checks[0].Name)
}

func TestMistakesAboutHostsAndDriftAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		`host: {allow: {paths: [etc/**]}}`:                     "not a clean, absolute path",
		`host: {allow: {paths: [/etc/../**]}}`:                 "not a clean, absolute path",
		`host: {allow: {programs: [chronyd]}}`:                 "not a clean, absolute path",
		`host: {allow: {sysctls: ["net.["]}}`:                  "is not a glob",
		`host: {allow: {units: [""]}}`:                         "is not a glob",
		`host: {allow: {files: [/etc/**]}}`:                    `unknown field "files"; the fields here are paths,`,
		`host: {allow: [/etc/**]}`:                             "must be a mapping; the fields here are paths,",
		`host: {paths: [/etc/**]}`:                             "the fields here are root, allow, timeout",
		`host: {root: }`:                                       "root: is empty",
		`host: {root: ""}`:                                     "root: is empty",
		`host: {}, network: {}`:                                "has 2 handlers",
		`host: {}, drift: repair`:                              "write Repair, Report or Ignore",
		`command: {apply: [a]}, drift: Repair`:                 "add a diff command",
		`command: {apply: [a], diff: []}`:                      "names no program",
		`host: {}, checks: [{unitActive: a, command: [true]}]`: "has 2 kinds of check",
	} {
		_, err := Parse([]byte(header + "- {name: host, " + fields + "}"))
		assert.ErrorContains(t, err, want, fields)
	}
}
