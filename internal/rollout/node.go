package rollout

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/maintenance"
	"nodeconfig.dev/nodeconfig/internal/render"
)

// UninitializedTaint is on a Node until its cloud provider has added its labels and addresses.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// Node is what a rollout knows about a node. It is never changed once shared;
// a change makes a copy.
type Node struct {
	// Facts are the inputs of rendering. The pointer stays the same for as long
	// as they do, which lets a Planner reuse its work.
	Facts   *render.Node
	ID      statev1alpha1.NodeID
	Ready   bool
	Reports []nodeconfigv1alpha1.ComponentStatus
	// Uninitialized is true while the node has the UninitializedTaint. A config may
	// be about to select it, so it is left alone where it would be told Absent.
	Uninitialized bool
	Created       time.Time
	TaintKeys     []string
	// AppliedConfigs has, by component, the configs of what the node runs, where known.
	AppliedConfigs map[string][]string

	// rank orders nodes within one topology value. It is a hash so that
	// neighbours by name, which often share a rack, do not go together.
	rank string
}

// NodeFrom returns node without reports or pods. Releases store ID and rank,
// so neither derivation may ever change.
func NodeFrom(node *corev1.Node) Node {
	facts := render.NodeFrom(node)
	facts.Annotations = maintenance.WithoutOwnAnnotations(facts.Annotations)
	id, rank := sha256.Sum256([]byte(node.UID)), sha256.Sum256([]byte(node.Name))
	result := Node{
		Facts:   &facts,
		ID:      statev1alpha1.NodeID(base64.RawURLEncoding.EncodeToString(id[:])[:10]),
		Ready:   true, // until a kubelet or the node controller says otherwise
		Created: node.CreationTimestamp.Time,
		rank:    hex.EncodeToString(rank[:8]),
	}
	for _, taint := range node.Spec.Taints {
		result.TaintKeys = append(result.TaintKeys, taint.Key)
	}
	result.Uninitialized = slices.Contains(result.TaintKeys, UninitializedTaint)
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			result.Ready = condition.Status == corev1.ConditionTrue
		}
	}
	return result
}

// Report returns what the component's agent said, or nil if there is no agent.
func (n *Node) Report(component string) *nodeconfigv1alpha1.ComponentStatus {
	for i := range n.Reports {
		if n.Reports[i].Name == component {
			return &n.Reports[i]
		}
	}
	return nil
}

// place is a position in a rollout's order. The zero value is before every node.
type place struct{ topology, rank string }

// unlabelled sorts after every label value.
const unlabelled = "~"

func (n *Node) place(topologyKey string) place {
	if topologyKey == "" {
		return place{rank: n.rank}
	}
	value, ok := n.Facts.Labels[topologyKey]
	if !ok {
		value = unlabelled
	}
	return place{value, n.rank}
}

func (p place) compare(other place) int {
	if order := strings.Compare(p.topology, other.topology); order != 0 {
		return order
	}
	return strings.Compare(p.rank, other.rank)
}

func (p place) String() string { return p.topology + "/" + p.rank }

func parsePlace(watermark string) place {
	topology, rank, _ := strings.Cut(watermark, "/")
	return place{topology, rank}
}
