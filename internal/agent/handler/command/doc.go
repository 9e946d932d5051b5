// Package command provides the handler that passes a config to programs on their
// standard input. It may import handler, process, settings, state and textformat.
package command
