// Package file provides the handler that writes a config to a file as JSON, as
// YAML or through a template. It may import engine, fsentry, handler, process,
// settings, state and textformat.
package file
