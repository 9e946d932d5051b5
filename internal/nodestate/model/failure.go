package model

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
)

// Failure is the cause and the time of a failure on one node.
type Failure struct {
	Node string `json:"node"`
	// Config is set if the failure is on record in that config's status, and is not what
	// the agent reports now: the node has been rolled back, timed out, or left.
	Config  string `json:"config,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	// Time is nil if it is not known.
	Time *metav1.Time `json:"time,omitempty"`
}

// Block says why a component cannot be rendered for one node. It has no time, because
// nothing is stored when a node becomes blocked.
type Block struct {
	Node    string                           `json:"node"`
	Reason  nodeconfigv1alpha1.BlockedReason `json:"reason"`
	Message string                           `json:"message,omitempty"`
}

func reportedFailure(node string, report *nodeconfigv1alpha1.ComponentStatus) Failure {
	return Failure{
		Node: node, Reason: cmp.Or(report.Reason, string(nodeconfigv1alpha1.ResultFailed)), Message: report.Message, Time: report.LastTransitionTime,
	}
}

// withRecordedFailures adds the failures in the configs' status that reported lacks, and
// puts the newest first. One that several configs have recorded is added once.
func withRecordedFailures(reported []Failure, configs []Config) []Failure {
	type identity struct{ node, reason, message string }
	failures, known := reported, map[identity]bool{}
	for _, f := range reported {
		known[identity{f.Node, f.Reason, f.Message}] = true
	}
	// The configs whose own rollout failed go first, so that they are the ones named.
	for _, stalled := range []bool{true, false} {
		for _, config := range configs {
			progress := ProgressOf(config.ClusterConfig)
			if (progress.Phase == Stalled) != stalled {
				continue
			}
			for _, f := range progress.Failures {
				if id := (identity{f.NodeName, f.Reason, f.Message}); !known[id] {
					known[id] = true
					failures = append(failures, recordedFailure(config.Name, f))
				}
			}
		}
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return b.when().Compare(a.when()) })
	return failures
}

func recordedFailure(config string, f configv1alpha1.Failure) Failure {
	return Failure{Node: f.NodeName, Config: config, Reason: f.Reason, Message: f.Message, Time: f.Time}
}

func (f Failure) when() time.Time {
	if f.Time == nil {
		return time.Time{}
	}
	return f.Time.Time
}
