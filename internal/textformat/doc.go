// Package textformat writes the values of a config as text, in a format or through a
// template, so that text in a config cannot become syntax. It also replaces references
// to secrets. None of its errors quotes a secret. For YAML that people have written, it
// names the mistakes that parsers do not.
//
// It takes values and returns values, and imports no other package of this module.
package textformat
