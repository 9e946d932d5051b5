package cluster

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	configv1alpha1 "nodeconfig.dev/nodeconfig/apis/config/v1alpha1"
	nodeconfigv1alpha1 "nodeconfig.dev/nodeconfig/apis/nodeconfig/v1alpha1"
	statev1alpha1 "nodeconfig.dev/nodeconfig/apis/state/v1alpha1"
	"nodeconfig.dev/nodeconfig/generated/clientset/versioned"
	"nodeconfig.dev/nodeconfig/internal/nodestate/model"
	"nodeconfig.dev/nodeconfig/internal/tolerant"
)

// Client reads nodeconfig's resources, Nodes and Pods. It makes no discovery
// request, because that fails while the aggregated server is down. It returns
// undecodable objects too; see package tolerant.
type Client struct {
	versioned.Interface
	core corev1client.CoreV1Interface
}

// NewClient returns a Client for config.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // pages are read one at a time, and kube-apiserver has flow control
	own, err := tolerant.NewClientset(config)
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	return &Client{Interface: own, core: core}, err
}

// list returns all items of a collection, page by page.
func list[Item any, List runtime.Object](
	ctx context.Context, resource string, options metav1.ListOptions, page func(context.Context, metav1.ListOptions) (List, error),
) ([]Item, error) {
	var items []Item
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return page(ctx, options)
	})
	err := pages.EachListItem(ctx, options, func(item runtime.Object) error {
		items = append(items, *any(item).(*Item))
		return nil
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the cluster has no %s; check the context, or install nodeconfig", resource)
	case apierrors.IsForbidden(err) && resource != "pods":
		return nil, fmt.Errorf("%w; the ClusterRole nodeconfig-auditor allows it", err)
	case err != nil:
		return nil, fmt.Errorf("listing %s: %w", resource, err)
	}
	return items, nil
}

// Nodes returns all Nodes.
func (c *Client) Nodes(ctx context.Context) ([]corev1.Node, error) {
	return list[corev1.Node](ctx, "nodes", metav1.ListOptions{}, c.core.Nodes().List)
}

// Configs returns all ClusterConfigs.
func (c *Client) Configs(ctx context.Context) ([]configv1alpha1.ClusterConfig, error) {
	return list[configv1alpha1.ClusterConfig](ctx, "clusterconfigs", metav1.ListOptions{}, c.ConfigV1alpha1().ClusterConfigs().List)
}

// RawConfig returns a ClusterConfig as JSON, including fields that cannot be decoded.
func (c *Client) RawConfig(ctx context.Context, name string) ([]byte, error) {
	return c.ConfigV1alpha1().RESTClient().Get().Resource("clusterconfigs").Name(name).DoRaw(ctx)
}

// Revisions returns the revisions of one config, or of all if the name is empty.
func (c *Client) Revisions(ctx context.Context, config string) ([]statev1alpha1.ConfigRevision, error) {
	var options metav1.ListOptions
	if config != "" {
		options.LabelSelector = statev1alpha1.ConfigLabel + "=" + config
	}
	return list[statev1alpha1.ConfigRevision](ctx, "configrevisions", options, c.StateV1alpha1().ConfigRevisions().List)
}

// Maintenance returns the MaintenancePolicies, and the PermitLedger or nil.
func (c *Client) Maintenance(ctx context.Context) ([]configv1alpha1.MaintenancePolicy, *statev1alpha1.PermitLedger, error) {
	policies, err := list[configv1alpha1.MaintenancePolicy](ctx, "maintenancepolicies", metav1.ListOptions{}, tolerant.MaintenancePolicies(c).List)
	if err != nil {
		return nil, nil, err
	}
	ledgers, err := list[statev1alpha1.PermitLedger](ctx, "permitledgers", metav1.ListOptions{}, tolerant.Ledgers(c).List)
	if err != nil || len(ledgers) == 0 {
		return policies, nil, err
	}
	return policies, &ledgers[0], nil
}

// NodeConfigs returns what the aggregated server serves.
func (c *Client) NodeConfigs(ctx context.Context) ([]nodeconfigv1alpha1.NodeConfig, error) {
	return list[nodeconfigv1alpha1.NodeConfig](ctx, "nodeconfigs", metav1.ListOptions{}, c.NodeconfigV1alpha1().NodeConfigs().List)
}

// Pods returns the running Pods of the namespaces, on one node unless that is empty.
func (c *Client) Pods(ctx context.Context, namespaces []string, node string) ([]corev1.Pod, error) {
	selector := fields.Set{"status.phase": string(corev1.PodRunning)}
	if node != "" {
		selector["spec.nodeName"] = node
	}
	var all []corev1.Pod
	for _, namespace := range namespaces {
		pods, err := list[corev1.Pod](ctx, "pods", metav1.ListOptions{FieldSelector: selector.AsSelector().String()}, c.core.Pods(namespace).List)
		if err != nil {
			return nil, fmt.Errorf("a config uses pods, so this needs to list them in the namespace %s: %w", namespace, err)
		}
		all = append(all, pods...)
	}
	return all, nil
}

// Load returns a snapshot without Pods, of one node unless that is empty.
func (c *Client) Load(ctx context.Context, node string) (*model.Snapshot, error) {
	var objects model.Objects
	// The failures usually share one cause, so only the first in this order is returned.
	var errs [3]error
	var group errgroup.Group
	for i, load := range []func() error{
		func() (err error) {
			objects.Configs, err = c.Configs(ctx)
			return err
		},
		func() error { return c.loadReleases(ctx, &objects) },
		func() error { return c.loadNodes(ctx, &objects, node) },
	} {
		group.Go(func() error {
			errs[i] = load()
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, cmp.Or(errs[:]...)
	}
	return model.NewSnapshot(objects), nil
}

// loadReleases reads revisions second, because they are stored before a release names them.
func (c *Client) loadReleases(ctx context.Context, objects *model.Objects) (err error) {
	objects.Releases, err = list[statev1alpha1.ComponentRelease](ctx, "componentreleases", metav1.ListOptions{}, c.StateV1alpha1().ComponentReleases().List)
	if err == nil {
		objects.Revisions, err = c.Revisions(ctx, "")
	}
	return err
}

func (c *Client) loadNodes(ctx context.Context, objects *model.Objects, name string) (err error) {
	var reports metav1.ListOptions
	if name == "" {
		objects.Nodes, err = c.Nodes(ctx)
		if err != nil {
			return err
		}
	} else {
		node, err := c.core.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		objects.Nodes = []corev1.Node{*node}
		reports.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, string(node.UID)).String()
	}
	objects.Reports, err = list[statev1alpha1.NodeReport](ctx, "nodereports", reports, c.StateV1alpha1().NodeReports().List)
	return err
}
