package agent

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Component is one component and the code that applies it.
type Component struct {
	// Name is the spec.component of its ClusterConfigs.
	Name    string
	Handler Handler
	// Checks test the node's health, by name. Each gets three tries of 3 seconds, and
	// they run at the same time. A check of the connection to kube-apiserver is added.
	Checks map[string]func(context.Context) error
	// Disruption, if set, makes the agent wait for a permit before it calls Apply or
	// Remove, and reboot afterwards if it is Reboot. If a Differ finds no difference,
	// Apply is not called and nothing is disrupted.
	Disruption v1alpha1.Disruption
	// RepairDrift makes the agent call Apply when a Differ finds a difference.
	RepairDrift bool
	// RefreshInterval is how often checks and Diff run outside a rollout. It defaults to a minute.
	RefreshInterval time.Duration
	// Timeout is the deadline of the context of each call of the handler. It defaults to 30 seconds.
	Timeout time.Duration
}

// Handler changes the node. Its methods are never called at the same time, and must be
// safe to repeat and to call after an interruption. The text of an error goes into the
// report, with the values of secrets masked, and never into the log.
type Handler interface {
	// Apply makes the node run the config, whatever it ran before. After an error or a
	// failed check, the agent calls it again with the last good config.
	Apply(ctx context.Context, config Config) error
	// Remove removes what Apply created, and nothing else. It gets the config that was applied last.
	Remove(ctx context.Context, config Config) error
}

// Differ is a Handler that can find drift.
type Differ interface {
	// Diff returns the ways in which the node is not as the config says, and changes
	// nothing. Whoever may read the NodeConfig can read the result.
	Diff(ctx context.Context, config Config) ([]v1alpha1.Difference, error)
}

// Config is the input of a handler, which must not modify it.
type Config struct {
	NodeName string
	// JSON is the node's merged config, an object. Each {"$secret": NAME} in it has
	// been replaced by that value.
	JSON json.RawMessage
	// Secrets has the value of each name in spec.secrets.
	Secrets map[string][]byte
}

// ErrInvalidConfig in the chain of an error from Apply says that the config was
// refused before anything was changed, so that nothing needs undoing.
var ErrInvalidConfig = errors.New("invalid config")
