// Package secrets tests spec.secrets on a real control plane, under the shipped RBAC
// and audit policy: holds, pins, rotation, who is served a value, and the plugin.
package secrets
