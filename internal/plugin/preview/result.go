package preview

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/labels"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Result is the effect of a commit. Its JSON form is the output of diff.
type Result struct {
	Configs  []ConfigChange `json:"configs,omitempty"`
	Policies []PolicyChange `json:"policies,omitempty"`
	Labels   []LabelChange  `json:"labels,omitempty"`
	// Effect is what happens without any further step.
	Effect
	// Paused is what follows once the user has resumed the rollouts that the commit is in.
	Paused    *Paused    `json:"paused,omitempty"`
	Stages    []Stage    `json:"stages,omitempty"`
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Held      []Remark   `json:"held,omitempty"`
	Notes     []Remark   `json:"notes,omitempty"`
	// Warnings are for standard error.
	Warnings []string `json:"-"`
}

// Changes reports whether the commit changes a spec or a label.
func (r *Result) Changes() bool { return len(r.Configs)+len(r.Policies)+len(r.Labels) > 0 }

// Action is what a commit does to a config.
type Action string

// The actions of a commit.
const (
	Created Action = "created"
	Changed Action = "changed"
	Deleted Action = "deleted"
)

// ConfigChange is a config whose spec the commit changes.
type ConfigChange struct {
	Name      string `json:"name"`
	Component string `json:"component"`
	Action    Action `json:"action"`
	// Revision is empty for a deletion.
	Revision string `json:"revision,omitempty"`
}

// LabelChange sets a node's label or, without a value, removes it.
type LabelChange struct {
	Node  string  `json:"node"`
	Key   string  `json:"key"`
	Value *string `json:"value"`
	// Selector, in a Commit, names the nodes in place of Node.
	Selector labels.Selector `json:"-"`
}

// PolicyChange is a ComponentPolicy whose spec the commit changes.
type PolicyChange struct {
	Component string `json:"component"`
	Action    Action `json:"action"`
}

// Stage is a stage that a rollout of the commit would pass, with what it waits for.
type Stage struct {
	Configs []string `json:"configs"`
	// Name is empty for the nodes that no stage selects.
	Name        string                  `json:"name"`
	Nodes       int                     `json:"nodes"`
	WaitSeconds int64                   `json:"waitSeconds,omitempty"`
	Approval    bool                    `json:"approval,omitempty"`
	Windows     []configv1alpha1.Window `json:"windows,omitempty"`
}

// Effect is how the NodeConfigs differ between two states of the fleet.
type Effect struct {
	// Groups are the changes that agents would see, the largest of each component first.
	Groups []Group `json:"groups,omitempty"`
	// Hosts are the same changes for host components, by their resources.
	Hosts []HostGroup `json:"hosts,omitempty"`
	// Outcomes has each entry of spec.components that differs, even if only in its sources.
	Outcomes []Outcome `json:"outcomes,omitempty"`
}

// Paused is the effect of resuming configs.
type Paused struct {
	Configs []string `json:"configs"`
	Effect
}

// Group is the nodes on which a component changes in the same way. Their
// configs may differ otherwise.
type Group struct {
	Component string `json:"component"`
	// From is Absent also where the component was not listed.
	From nodeconfigv1alpha1.ComponentState `json:"from"`
	To   nodeconfigv1alpha1.ComponentState `json:"to"`
	// Message says why the component would be Blocked.
	Message string `json:"message,omitempty"`
	// Patch leads to the config of a Present component, from {} if there was none.
	Patch   []Operation    `json:"patch,omitempty"`
	Secrets []SecretChange `json:"secrets,omitempty"`
	Nodes   []string       `json:"nodes"`
}

// Operation is one step of a JSON Patch, with the value that it replaces or removes.
type Operation struct {
	Op       string          `json:"op"`
	Path     string          `json:"path"`
	OldValue json.RawMessage `json:"oldValue,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	// oldPath is where OldValue was before any step, which is where a reader looks for it.
	oldPath string
}

// Outcome is the nodes that would be served one entry, which is given without its
// config. An entry without a state would no longer be listed.
type Outcome struct {
	Component nodeconfigv1alpha1.Component `json:"component"`
	Nodes     []string                     `json:"nodes"`
}

// Conflict is a path on which two configs would disagree. It is empty for two schemas.
type Conflict struct {
	Configs         [2]string `json:"configs"`
	Path            string    `json:"path"`
	NodeCount       int32     `json:"nodeCount"`
	SampleNodeNames []string  `json:"sampleNodeNames"`
}

// Remark describes the status that a config would have.
type Remark struct {
	Config  string `json:"config"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
