package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterConfigStatus reports the progress of a spec's rollout. Its size does
// not grow with the number of nodes.
type ClusterConfigStatus struct {
	// observedGeneration is the generation that this status describes. It is -1
	// until the reconciler has seen the config, so that GitOps tools wait.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// updateRevision is the revision made from the current spec.
	// +optional
	UpdateRevision string `json:"updateRevision,omitempty"`

	// stableRevision is the last revision that finished rolling out.
	// +optional
	StableRevision string `json:"stableRevision,omitempty"`

	// rolloutID identifies the config's unfinished rollout, for a RolloutApproval.
	// Every edit and every retry makes a new one.
	// +optional
	RolloutID string `json:"rolloutID,omitempty"`

	// stage is the stage of the ComponentPolicy that the rollout is in, or waits to start.
	// +optional
	Stage string `json:"stage,omitempty"`

	// waitingUntil is when the stage's wait ends, or when the next window opens, of the
	// stage or for maintenance.
	// +optional
	WaitingUntil *metav1.Time `json:"waitingUntil,omitempty"`

	// nodes counts the nodes that the current spec selects.
	// +optional
	Nodes *NodeCounts `json:"nodes,omitempty"`

	// conflicts are the paths on which this config and another disagree, at most 20.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Conflicts []Conflict `json:"conflicts,omitempty"`

	// failures are nodes that failed in the latest rollout or report a failure
	// now, at most 20.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Failures []Failure `json:"failures,omitempty"`

	// permits are the config's nodes that hold a permit, and then those that wait for
	// one, at most 20.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Permits []NodePermitStatus `json:"permits,omitempty"`

	// conditions follow the kstatus conventions. Ready: the current spec has
	// finished rolling out, and no selected node is blocked or failing. Reconciling:
	// the rollout is waiting or in progress. Stalled: the spec is held or its
	// rollout has failed. Conflicted: see conflicts.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeCounts counts the nodes that a spec selects.
type NodeCounts struct {
	// selected is how many nodes the current spec selects.
	// +optional
	Selected int32 `json:"selected"`

	// updated is how many of them have been given the current spec, and neither hold
	// nor wait for a slot. For a deleted config, it is how many nodes no longer have it.
	// +optional
	Updated int32 `json:"updated"`

	// inFlight is how many nodes hold a slot in this config's rollout, or to gain or lose the config.
	// +optional
	InFlight int32 `json:"inFlight"`

	// failed is how many nodes failed in the latest rollout or report a failure now.
	// +optional
	Failed int32 `json:"failed"`

	// blocked is the number of selected nodes for which the component cannot be rendered.
	// +optional
	Blocked int32 `json:"blocked"`

	// unreported is how many selected nodes have no agent for the component.
	// +optional
	Unreported int32 `json:"unreported"`
}

// Conflict is a path on which two configs of equal priority disagree.
type Conflict struct {
	// clusterConfigName is the other config.
	// +required
	ClusterConfigName string `json:"clusterConfigName"`

	// path is a JSON Pointer into the config. It is empty when the two configs
	// have different schemas, and spec.secrets.NAME when they disagree on a secret.
	// +optional
	Path string `json:"path"`

	// nodeCount is the number of nodes on which the two configs disagree.
	// +required
	NodeCount int32 `json:"nodeCount"`

	// sampleNodeNames are up to 10 of those nodes.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=10
	SampleNodeNames []string `json:"sampleNodeNames,omitempty"`
}

// Failure is a node on which a revision failed.
type Failure struct {
	// nodeName is the name of the node.
	// +required
	NodeName string `json:"nodeName"`

	// revision is the revision that the node had been given. It is empty when the
	// config was being withdrawn.
	// +optional
	Revision string `json:"revision,omitempty"`

	// reason is the agent's reason, or NodeTimeout, NodeNotReady, AgentLost or NotRestored.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message is the agent's message, or describes the failure that the rollout detected.
	// +optional
	Message string `json:"message,omitempty"`

	// time is when the agent reported the failure, or when the rollout detected it. It
	// is omitted for NotRestored, and for a failure that an earlier release recorded.
	// +optional
	Time *metav1.Time `json:"time,omitempty"`

	// outdated is true if the node has been given another config since, and its agent
	// has not yet reported on that one.
	// +optional
	Outdated bool `json:"outdated,omitempty"`
}

// NodePermitStatus is a node that holds a permit for a change, or waits for one.
type NodePermitStatus struct {
	// nodeName is the name of the node.
	// +required
	NodeName string `json:"nodeName"`

	// phase is the phase of the node's permit. It is empty while the node waits for one.
	// +optional
	Phase string `json:"phase,omitempty"`

	// reason says in one word why the node has no permit yet.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message says what the node waits for.
	// +optional
	Message string `json:"message,omitempty"`

	// until is when the wait ends or the phase times out, if that is known.
	// +optional
	Until *metav1.Time `json:"until,omitempty"`
}

// Condition types. Only a ClusterConfig has ConditionConflicted.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
	ConditionConflicted  = "Conflicted"
)

// Reasons of a config that has finished rolling out.
const (
	// ReasonRolledOut means that the agents have applied the spec.
	ReasonRolledOut = "RolledOut"
	// ReasonNoAgents means that the spec is served, but no selected node has an agent.
	ReasonNoAgents = "NoAgents"
	// ReasonNoNodesSelected means that the spec selects no node. An edit that would
	// leave the config with no node is held.
	ReasonNoNodesSelected = "NoNodesSelected"
	// ReasonNodesBlocked means that the component cannot be rendered for a selected node.
	ReasonNodesBlocked = "NodesBlocked"
	// ReasonNodesFailing means that a selected node reports a failure.
	ReasonNodesFailing = "NodesFailing"
)

// Reasons of a config that is Reconciling.
const (
	// ReasonSettling means that the edit waits briefly for other edits from the same
	// commit.
	ReasonSettling = "Settling"
	// ReasonWaitingForTurn means that another rollout on the same nodes goes first.
	ReasonWaitingForTurn = "WaitingForTurn"
	// ReasonCanary means that the rollout waits for its canaries.
	ReasonCanary = "Canary"
	// ReasonRollingOut means that the rollout waits for the nodes that hold a slot.
	ReasonRollingOut = "RollingOut"
	// ReasonPaused means that spec.rollout.paused is set on a config of the rollout.
	ReasonPaused = "Paused"
	// ReasonWaitingForAgent means that the rollout needs a success, and its nodes have lost their agents.
	ReasonWaitingForAgent = "WaitingForAgent"
	// ReasonWaitingForStage means that the waitSeconds before the next stage have not passed.
	ReasonWaitingForStage = "WaitingForStage"
	// ReasonWaitingForApproval means that the next stage needs a RolloutApproval.
	ReasonWaitingForApproval = "WaitingForApproval"
	// ReasonWaitingForWindow means that no window of the stage is open.
	ReasonWaitingForWindow = "WaitingForWindow"
	// ReasonWaitingForSlot means that nodes are gaining or losing the config
	// gradually, outside any rollout.
	ReasonWaitingForSlot = "WaitingForSlot"
	// ReasonWaitingForPermit means that the change needs a drain or a reboot, and no
	// node that is next may be disrupted now.
	ReasonWaitingForPermit = "WaitingForPermit"
)

// Reasons of a config that is Stalled.
const (
	// ReasonConflict means that the edit is held because it disagrees with another config.
	ReasonConflict = "Conflict"
	// ReasonInvalid means that the edit is held because it cannot be rendered.
	ReasonInvalid = "Invalid"
	// ReasonRevisionMissing means that the edit is held because another config's
	// released revision has been deleted.
	ReasonRevisionMissing = "RevisionMissing"
	// ReasonWouldLosePath means that the edit is held because nodes would lose a
	// path that another config, not yet rolled out, gives them.
	ReasonWouldLosePath = "WouldLosePath"
	// ReasonReleaseStateMissing means that the component's release state is gone,
	// and creating it again could change what agents have applied.
	ReasonReleaseStateMissing = "ReleaseStateMissing"
	// ReasonFirstRolloutHalted means that a new config is held because the
	// component's first rollout, of other configs, has failed.
	ReasonFirstRolloutHalted = "FirstRolloutHalted"
	// ReasonNotStored means that the edit is held because kube-apiserver refuses
	// to store its revision, or the config's finalizer.
	ReasonNotStored = "NotStored"
	// ReasonSecretUnavailable means that the config is held because a Secret that it
	// names is missing, lacks the label or the key, or cannot be read by the server.
	ReasonSecretUnavailable = "SecretUnavailable"
	// ReasonRollingBack means that the revision failed and nodes are being restored.
	ReasonRollingBack = "RollingBack"
	// ReasonRolledBack means that the revision failed and the rollback has finished.
	ReasonRolledBack = "RolledBack"
	// ReasonHalted means that the revision failed and the rollout stopped where it was.
	ReasonHalted = "Halted"
	// ReasonNodeChangeHalted means that the first nodes to gain or lose the config
	// outside a rollout have failed, and the others keep what they run.
	ReasonNodeChangeHalted = "NodeChangeHalted"
	// ReasonInvalidPolicy means that the rollout is held because the ComponentPolicy cannot be used.
	ReasonInvalidPolicy = "InvalidPolicy"
)

// ReasonNoConflicts is the reason of a false Conflicted condition.
const ReasonNoConflicts = "NoConflicts"

// Reasons of a Failure that no agent reported.
const (
	// ReasonNodeTimeout means that the node did not report within nodeTimeoutSeconds.
	ReasonNodeTimeout = "NodeTimeout"
	// ReasonNodeNotReady means that the Node turned NotReady while it held a slot.
	ReasonNodeNotReady = "NodeNotReady"
	// ReasonAgentLost means that the agent's heartbeats stopped while the node held a slot.
	ReasonAgentLost = "AgentLost"
	// ReasonNotRestored means that the node has not confirmed a rollback.
	ReasonNotRestored = "NotRestored"
)
