// Package agent runs a nodeconfig agent inside your own program. You implement a
// [Handler] and call [Run]. The library registers the component, keeps its last good
// config, restores that after a failure, a crash or a reboot, runs health checks,
// fetches secrets, looks for drift, and reports.
//
// Of this module it may import the API types and internal/agent.
package agent
