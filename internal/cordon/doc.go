// Package cordon cordons a Node for a permit, and undoes that. All state is on the Node,
// so any leader, or an uninstall, can undo what another began.
//
// Of this module it imports only maintenance.
package cordon
