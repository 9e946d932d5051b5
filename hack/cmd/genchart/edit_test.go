package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestComponentThatRemovesSomethingIsRefused(t *testing.T) {
	parse := func(text string) (parsed objects) {
		require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
		return parsed
	}
	base := parse("a: {spec: {args: [x, z], port: 1}}")
	for with, want := range map[string]string{
		"b: {spec: {}}":                   "it removes a,",
		"a: {spec: {args: [x, z]}}":       "a: it removes [spec port],",
		"a: {spec: {args: [x], port: 1}}": "a: it shortens [spec args],",
	} {
		_, err := subtract(parse(with), base)
		assert.ErrorContains(t, err, want)
	}
}
