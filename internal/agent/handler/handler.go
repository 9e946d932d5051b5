package handler

import (
	"context"
	"encoding/json"
	"slices"
)

// Handler changes the node for one component. Its methods are never called at
// the same time, and must be safe to repeat and to call after an interruption.
// A *Failure is the only kind of error that they return.
type Handler interface {
	// Apply makes the node run the config, whatever it ran before. The output
	// becomes the report's details, even if there is an error.
	Apply(ctx context.Context, request Request) (output []byte, err error)
	// Remove removes what Apply created, and nothing else.
	Remove(ctx context.Context, request Request) error
	// Reversible reports whether Remove is known to leave the node exactly as the
	// first Apply found it.
	Reversible() bool
}

// Discoverer is a Handler that can find details without changing the node.
type Discoverer interface {
	// Discover returns the report's details. Apply's output is then ignored.
	Discover(ctx context.Context, request Request) ([]byte, error)
}

// Differ is a Handler that can compare the node with a config, and change nothing.
type Differ interface {
	Diff(ctx context.Context, request Request) ([]Difference, error)
}

// Difference is one way in which the node is not as its config says.
type Difference struct {
	// Resource is a kind and a name, such as file:/etc/motd.
	Resource string
	Message  string
	Diff     string
	// ReportOnly is set if Apply would not correct it.
	ReportOnly bool
	// Disruptive is set if correcting it needs a permit.
	Disruptive bool
}

// Previewer is a Handler that can tell what a change would do, and change nothing.
type Previewer interface {
	// Preview is about Apply, or about Remove if remove is set. It returns the errors
	// that they would return before touching the node.
	Preview(ctx context.Context, request Request, remove bool) (Effect, error)
}

// Effect is what a change would do.
type Effect struct {
	Changes bool
	// Disruption is the strongest that the config gives a resource that differs, if any.
	Disruption string
}

// Watcher is a Differ whose differences follow changes of files.
type Watcher interface {
	// Watched returns the paths that the latest Diff has compared. A path that ends
	// with a separator stands for all entries of that directory.
	Watched() []string
}

// Noter is a Handler that may succeed with reservations.
type Noter interface {
	// Notes says what the latest Apply or Remove could not keep or put back.
	Notes() []string
}

// Request is the input of a handler or a check.
type Request struct {
	NodeName  string
	Component string
	Hash      string
	// Config is a JSON object. For Remove, it is the one that was applied last.
	Config json.RawMessage
	// Secrets has the value of each name in spec.secrets.
	Secrets map[string][]byte
	// Repair is set when the node may not be as the handler left it, as after a
	// reboot or a failure. The handler must then run even the steps that look done.
	Repair bool
	Cause  Cause
	// Disruptive is set if every change of the component needs a permit.
	Disruptive bool
	// Permitted is set if the node has been drained for this call.
	Permitted bool
	// Booting is set while other units may be waiting for the agent to start.
	Booting bool
	// Drifted has the resources to correct, if the cause is CauseDrift.
	Drifted []string
	// Mask, if set, hides the values of secrets in text.
	Mask func(string) string
}

// Cause is why a handler is called.
type Cause int

const (
	// CauseChange is a config that the server asks for.
	CauseChange Cause = iota
	// CauseRollback undoes a change that has failed.
	CauseRollback
	// CauseBoot brings back the last good config after a reboot.
	CauseBoot
	// CauseDrift corrects differences from the config that the node runs.
	CauseDrift
)

// Stdin returns the config as a line of text, which is what shell tools expect.
func (r Request) Stdin() []byte { return slices.Concat(r.Config, []byte("\n")) }

// Env returns the variables that every command gets.
func (r Request) Env() []string {
	return []string{
		"NODECONFIG_NODE_NAME=" + r.NodeName,
		"NODECONFIG_COMPONENT=" + r.Component,
		"NODECONFIG_HASH=" + r.Hash,
	}
}

// The reasons that the agent reports.
const (
	ReasonInvalidConfig     = "InvalidConfig"
	ReasonNotAllowed        = "NotAllowed"
	ReasonAlreadyOwned      = "AlreadyOwned"
	ReasonPermitRequired    = "PermitRequired"
	ReasonSecretUnavailable = "SecretUnavailable"
	ReasonRebootRefused     = "RebootRefused"
	ReasonRebootFailed      = "RebootFailed"
	ReasonValidationFailed  = "ValidationFailed"
	ReasonApplyFailed       = "ApplyFailed"
	ReasonReloadFailed      = "ReloadFailed"
	ReasonRemoveFailed      = "RemoveFailed"
	ReasonUnsupported       = "Unsupported"
	ReasonHealthCheckFailed = "HealthCheckFailed"
	ReasonInterrupted       = "Interrupted"
	ReasonRestoreFailed     = "RestoreFailed"
	ReasonStateDamaged      = "StateDamaged"
	ReasonStateNotSaved     = "StateNotSaved"
)

// Failure is why a config is reported as Failed.
type Failure struct {
	Reason string
	// Summary never quotes a config, so it may be logged. It is the same every time
	// the same error occurs, so that callers can detect a repeated failure.
	Summary string
	// Cause may quote a config, so it goes into the report and never into a log.
	Cause error
	// Untouched guarantees that the node was not changed, so nothing needs undoing.
	Untouched bool
	// Disconnected is set if the check of the connection to kube-apiserver failed.
	Disconnected bool
}

func (f *Failure) Error() string {
	if f.Cause == nil {
		return f.Summary
	}
	return f.Summary + ": " + f.Cause.Error()
}

func (f *Failure) Unwrap() error { return f.Cause }
