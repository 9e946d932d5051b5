// Package operations tests kubectl nodeconfig doctor and uninstall on the sandbox, with real faults.
package operations
