package live

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
)

// historyInterval is long, because a node's history is spread over all records.
const historyInterval = 30 * time.Second

// Details is what is too large to keep for every node.
type Details struct {
	// Served has the components' configs. It is nil if it cannot be read.
	Served  *nodeconfigv1alpha1.NodeConfig
	Pods    []corev1.Pod
	PodsErr error
}

// History is what one node has run, or why that cannot be read.
type History struct {
	*model.NodeHistory
	Err error
}

// Details returns a node's details, with its Pods in the namespaces, or nil until they
// have been read. They are read again when the version changes, and from time to time.
// The end of a read counts as a change of the State.
func (c *Cluster) Details(node, version string, podNamespaces []string) *Details {
	return c.details.get(node, version, pollInterval, func() *Details {
		ctx, cancel := context.WithTimeout(context.Background(), 2*probeTimeout)
		defer cancel()
		var d Details
		d.Pods, d.PodsErr = c.client.Pods(ctx, podNamespaces, node)
		if list, err := c.client.NodeconfigV1alpha1().NodeConfigs().List(ctx, metav1.ListOptions{FieldSelector: byName(node)}); err == nil && len(list.Items) > 0 {
			d.Served = &list.Items[0]
		} else if served, err := c.client.NodeconfigV1alpha1().NodeConfigs().Get(ctx, node, metav1.GetOptions{}); err == nil {
			d.Served = served // A role may allow only one of the two verbs.
		}
		return &d
	}, c.touch)
}

// History is like Details, for the node's history.
func (c *Cluster) History(node, version string) *History {
	return c.histories.get(node, version, historyInterval, func() *History {
		ctx, cancel := context.WithTimeout(context.Background(), listTimeout)
		defer cancel()
		history, err := c.client.NodeHistory(ctx, node)
		return &History{history, err}
	}, c.touch)
}

func (c *Cluster) touch() { c.update(func() {}) }
