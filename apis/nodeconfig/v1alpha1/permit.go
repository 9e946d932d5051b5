package v1alpha1

// Disruption is what a change does to the workloads of a node.
// +enum
type Disruption string

const (
	// DisruptionDrain means that the node's Pods must be evicted first.
	DisruptionDrain Disruption = "Drain"
	// DisruptionReboot means that the node is drained, and then reboots.
	DisruptionReboot Disruption = "Reboot"
)

// Covers reports whether a permit for d also allows other. Every value covers the empty one.
func (d Disruption) Covers(other Disruption) bool {
	return other == "" || d == other || d == DisruptionReboot && other == DisruptionDrain
}

// Need is an agent's request for a permit.
type Need struct {
	// hash is the config that the agent would apply or repair. With restore, it is the
	// config that the agent would undo.
	// +required
	// +kubebuilder:validation:MaxLength=128
	Hash string `json:"hash"`

	// disruption is what that takes.
	// +required
	Disruption Disruption `json:"disruption"`

	// restore is set if the config has failed after it was applied, and the agent wants
	// to go back to the one before. That needs no maintenance window.
	// +optional
	Restore bool `json:"restore,omitempty"`
}

// Permit lets an agent disrupt its node: for one apply and one restore, each with at
// most one reboot.
type Permit struct {
	// id is new for every drain. The agent echoes it in status as observedPermitID.
	// +required
	ID string `json:"id"`

	// hash repeats that of the need.
	// +required
	Hash string `json:"hash"`

	// disruption repeats that of the need.
	// +required
	Disruption Disruption `json:"disruption"`
}
