// Package quickapply carries out an agent's usual server-side apply without the generic
// field manager, which would be most of a report's cost.
//
// The usual apply is one component's entry, as encoding/json writes it, from a manager
// that alone owns that entry and owns nothing else. The result is then that of the
// field manager. Every other request is left to the field manager.
//
// Of this module it may import only the API types.
package quickapply
