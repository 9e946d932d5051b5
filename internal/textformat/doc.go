// Package textformat writes the values of a config as text, in a format or through a
// template, so that text in a config cannot become syntax. It also replaces references
// to secrets. None of its errors quotes a secret.
//
// It takes values and returns values, and imports no other package of this module.
package textformat
