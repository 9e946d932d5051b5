// Package history tests the history of nodes and revisions on the sandbox, as an auditor sees it.
package history
